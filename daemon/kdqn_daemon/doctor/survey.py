"""What the checks need to know from Nova and Placement."""

from typing import Any, NamedTuple

from oslo_config import cfg

from kdqn_daemon.cloud import connection

PLACEMENT_MICROVERSION = "1.29"  # the first whose candidates include child providers


class Survey(NamedTuple):
    hosts: int
    aggregates: list[dict[str, Any]]
    candidates: dict[str, int]  # for a request of one unit, by resource class


def take(daemon: cfg.ConfigOpts) -> Survey:
    """Raises CloudError."""
    cloud = connection.from_config(daemon)
    with connection.translating("ask Nova"):
        # 2.87 is the last microversion that can count without listing.
        totals = connection.get_json(cloud.compute, "/os-hypervisors/statistics", "2.87")
        aggregates = connection.get_json(cloud.compute, "/os-aggregates", "2.41")

    def ask(path: str, **query: str) -> Any:
        return connection.get_json(cloud.placement, path, PLACEMENT_MICROVERSION, **query)

    with connection.translating("ask Placement"):
        classes = [each["name"] for each in ask("/resource_classes")["resource_classes"]]
        candidates = {
            name: len(ask("/allocation_candidates", resources=f"{name}:1")["allocation_requests"])
            for name in classes
        }
    return Survey(totals["hypervisor_statistics"]["count"], aggregates["aggregates"], candidates)
