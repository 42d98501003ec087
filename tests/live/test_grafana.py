"""No Grafana runs here, so each query of the dashboard is put to the real Prometheus."""

import json

import pytest

from tests.live.driving import eventually, prometheus
from tools import grafana


@pytest.mark.core
def test_every_query_of_the_dashboard_has_an_answer_with_the_labels_of_its_legend(daemon):
    panels = json.loads(grafana.FILE.read_text())["panels"]
    targets = [target for panel in panels for target in panel.get("targets", ())]
    assert len(targets) > 20
    for target in targets:
        query = target["expr"].replace("$__rate_interval", "1m")
        for labels, _ in eventually(lambda: prometheus().instant(query), 90):  # noqa: B023
            legend = target["legendFormat"]
            for name in labels:
                legend = legend.replace(f"{{{{{name}}}}}", "")
            assert "{" not in legend, query
