"""Options of the autoscaler."""

from oslo_config import cfg

# For the node exporter. It reports no speed for a virtual interface, so 1 Gbit/s is assumed.
QUERIES = {
    "cpu": '1 - avg without (cpu, mode) (rate(node_cpu_seconds_total{mode="idle",MEMBERS}[2m]))',
    "memory": "1 - avg_over_time(node_memory_MemAvailable_bytes{MEMBERS}[2m]) "
    "/ node_memory_MemTotal_bytes{MEMBERS}",
    "disk": "rate(node_disk_io_time_seconds_total{MEMBERS}[2m])",
    "bandwidth": '(rate(node_network_transmit_bytes_total{device!="lo",MEMBERS}[2m]) '
    '+ rate(node_network_receive_bytes_total{device!="lo",MEMBERS}[2m])) / 125e6',
}

OPTIONS = {
    "scaling": [
        cfg.StrOpt(
            "groups_file",
            help="YAML file of the Heat groups to scale. A change takes effect within a minute.",
        ),
        cfg.StrOpt(
            "member_label",
            default="instance_id",
            regex=r"^[a-zA-Z_][a-zA-Z0-9_]*$",
            help="Prometheus label that holds the UUID of a member's Nova server.",
        ),
        *(
            cfg.StrOpt(
                f"{resource}_query",
                default=query,
                help=f"PromQL for each server's use of {resource}, from 0 to 1. Of several series "
                "for a server, the highest counts. MEMBERS stands for label matchers.",
            )
            for resource, query in QUERIES.items()
        ),
        cfg.IntOpt(
            "threads",
            default=8,
            min=1,
            max=64,
            help="Groups handled at once, and so the most calls to Heat in flight.",
        ),
        cfg.FloatOpt(
            "minute_seconds",
            default=60,
            min=0.5,
            max=60,
            advanced=True,
            help="Seconds that the autoscaler takes for a minute. Shorten it only to rehearse: "
            "every duration shrinks with it, the daily and weekly seasons too.",
        ),
    ],
}
