"""Options of kdqn-api."""

from oslo_config import cfg

OPTIONS = {
    "api": [
        cfg.HostAddressOpt(
            "address",
            default="127.0.0.1",
            help="Address on which kdqn-api listens. It speaks plain HTTP, so put a proxy with TLS "
            "in front of it. It starts only if [keystone_authtoken] is configured.",
        ),
        cfg.PortOpt("port", default=9798, min=1, help="Port on which kdqn-api listens."),
        cfg.IntOpt(
            "requests_per_second",
            default=10,
            min=1,
            help="Each user's limit, as a mean over 5 seconds. Further requests are refused.",
        ),
        cfg.FloatOpt(
            "work_seconds",
            default=60,
            min=1,
            max=180,
            help="A plan, a count of capacity or an explanation is given up after so long.",
        ),
    ],
}
