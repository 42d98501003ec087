"""Writes etc/grafana/kdqn.json: python -m tools.grafana"""

from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueColorMode
from grafana_foundation_sdk.models.dashboard import DataSourceRef

FILE = Path(__file__).parents[1] / "etc/grafana/kdqn.json"
SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")

# Every daemon reports the whole cloud's figures, so those take the max. Its counters are its own.
FIGURES = {
    "Daemons serving": "sum(kdqn_serving)",
    "Failing jobs": "sum(1 - kdqn_job_healthy)",
    "Hosts down": "max(kdqn_down_hosts)",
    "Hosts whose loss strands servers": "max(kdqn_exposed_hosts)",
    "Moves stopped by failures": "max(kdqn_rebalancer_stopped)",
    "Groups that cannot scale": "max(kdqn_unwell_groups)",
}
# By row and title: the unit, and the queries by their legends.
CHARTS: dict[str, dict[str, tuple[str, dict[str, str]]]] = {
    "Placement": {
        "Rankings a second": (
            "short",
            {
                "asked for": "sum(rate(kdqn_requests_total[$__rate_interval]))",
                "Nova decided alone": "sum(rate(kdqn_fallbacks_total[$__rate_interval]))",
            },
        ),
        "In the last 15 minutes": (
            "short",
            {
                "boots": "max(kdqn_recent_boots)",
                "boots with no ranking": "max(kdqn_recent_unranked_boots)",
                "no host for a {{request}}": "max by (request) (kdqn_recent_rejections)",
            },
        ),
        "Goal": ("percentunit", {"{{objective}}": "avg by (objective) (kdqn_goal)"}),
    },
    "Room": {
        "Free": (
            "percentunit",
            {"{{zone}} {{resource}}": "min by (zone, resource) (kdqn_free_ratio)"},
        ),
        "Servers that still fit": (
            "short",
            {"{{zone}} {{flavor}}": "min by (zone, flavor) (kdqn_headroom_servers)"},
        ),
        "Empty hosts that are awake": ("short", {"{{zone}}": "max by (zone) (kdqn_empty_hosts)"}),
    },
    "Moves and maintenance": {
        "Moves in 24 hours": ("short", {"{{state}}": "max by (state) (kdqn_recent_moves)"}),
        "Hosts in the round": ("short", {"{{state}}": "max by (state) (kdqn_maintenance_hosts)"}),
        "Hosts ranked last after a failed build": (
            "short",
            {"by kdqn": "max(kdqn_penalised_hosts)", "by Nova": "max(kdqn_buried_hosts)"},
        ),
    },
    "Power": {
        "Watts": ("watt", {"{{zone}}": "max by (zone) (kdqn_watts)"}),
        "Hosts that those watts leave out": (
            "short",
            {"{{zone}}": "max by (zone) (kdqn_hosts_without_watts)"},
        ),
        "Sleep": ("short", {"{{state}}": "max by (state) (kdqn_power_hosts)"}),
    },
}


def _query(expression: str, legend: str = "", number: int = 0) -> Any:
    return prometheus.Dataquery().expr(expression).legend_format(legend).ref_id("ABCDE"[number])


def text() -> str:
    source = dashboard.DatasourceVariable("datasource").label("Prometheus").type("prometheus")
    board = dashboard.Dashboard("nova-kdqn").uid("nova-kdqn").tags(["openstack"])
    board.with_variable(source).refresh("1m").time("now-24h", "now")
    for title, expression in FIGURES.items():
        # An instant query, so that an old figure never passes for the present one.
        figure = stat.Panel().title(title).datasource(SOURCE).no_value("unknown").span(4).height(4)
        # Grafana would paint every figure green.
        figure.color_mode(BigValueColorMode.NONE)
        figure.reduce_options(common.ReduceDataOptions().calcs(["last"]))
        board.with_panel(figure.with_target(_query(expression).instant()))
    for row, charts in CHARTS.items():
        board.with_row(dashboard.Row(row))
        for title, (unit, queries) in charts.items():
            chart = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).min(0)
            chart.legend(common.VizLegendOptions().show_legend(True))
            for number, (legend, expression) in enumerate(queries.items()):
                chart.with_target(_query(expression, legend, number))
            board.with_panel(chart.span(8).height(8))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    FILE.write_text(text())
