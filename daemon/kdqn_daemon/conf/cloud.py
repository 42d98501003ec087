"""Options for reaching OpenStack and Prometheus."""

from keystoneauth1 import loading
from oslo_config import cfg

OPTIONS = {
    "cloud": [
        cfg.StrOpt(
            "os_cloud",
            help="Entry of clouds.yaml to log in with. Or set auth_type, and beside it the usual "
            "keystoneauth options: auth_url, username, password, project_name and so on. With "
            "neither, the daemon calls no API.",
        ),
        *loading.get_auth_common_conf_options(),
        *loading.get_session_conf_options(),
        cfg.StrOpt("region_name", help="Region of the endpoints, with auth_type."),
        cfg.StrOpt(
            "interface",
            default="internal",
            choices=["public", "internal", "admin"],
            help="Kind of endpoint, with auth_type.",
        ),
        cfg.FloatOpt(
            "poll_interval",
            default=60,
            min=0.5,
            help="Seconds between asking Nova which servers have changed. This repairs lost "
            "notifications, and is the only source of outcomes when they are off.",
        ),
        cfg.FloatOpt(
            "audit_interval",
            default=3600,
            min=0.5,
            help="Seconds between comparing the records with Nova's whole list of servers.",
        ),
        cfg.FloatOpt(
            "inventory_interval",
            default=300,
            min=0.5,
            help="Seconds between reading the hosts from Nova and Placement.",
        ),
    ],
    "prometheus": [
        cfg.URIOpt(
            "url",
            schemes=["http", "https"],
            secret=True,
            help="Prometheus server, such as http://127.0.0.1:9090. It may hold USER:PASSWORD@.",
        ),
        cfg.StrOpt("cafile", help="PEM file of the authority that signed its certificate."),
        cfg.FloatOpt("timeout", default=20, min=0.1, help="Seconds to wait for a query."),
    ],
}
