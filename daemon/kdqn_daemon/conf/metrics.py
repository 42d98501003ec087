"""Options of the metrics endpoint."""

from oslo_config import cfg

OPTIONS = {
    "metrics": [
        cfg.PortOpt(
            "port", min=1, sample_default=9797, help="Port for Prometheus to scrape. Off if unset."
        ),
        cfg.HostAddressOpt(
            "address",
            default="127.0.0.1",
            help="Address to listen on. The endpoint has no authentication. It names zones, "
            "flavors, hosts and autoscaled groups, with their room, power and demand, but no "
            "server or project.",
        ),
    ],
}
