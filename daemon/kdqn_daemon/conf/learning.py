"""Options of learning from outcomes."""

from oslo_config import cfg

OPTIONS = {
    "learning": [
        cfg.BoolOpt(
            "enabled",
            default=True,
            help="Train on the cloud's own history, in shadow mode too. It needs [cloud].",
        ),
        cfg.BoolOpt(
            "promote",
            default=True,
            help="Put a model that wins into use. If false, it waits for 'kdqn model promote'.",
        ),
        cfg.FloatOpt("interval_hours", default=24, min=0.0001, help="Time between trainings."),
        cfg.FloatOpt(
            "history_days",
            default=14,
            min=0.01,
            help="How much history to learn from, as far as [database] retention_days keeps it.",
        ),
        cfg.IntOpt(
            "min_servers",
            default=500,
            min=40,
            help="Boots that this history must hold. On fewer, a win would be luck.",
        ),
        cfg.FloatOpt("effort", default=1, min=0.001, max=100, help="As for 'kdqn train'."),
    ],
}
