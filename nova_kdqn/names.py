"""Names that the plugin and the daemon share."""

STRATEGIES = ("auto", "capacity", "load", "energy", "cost", "sla")
STRATEGY_KEY = "kdqn:strategy"  # a flavor extra spec and a scheduler hint
APP_KEY = "kdqn:app"  # likewise; names the application that a server belongs to
DEFAULT_SOCKET_PATH = "/run/kdqn/kdqn.sock"
