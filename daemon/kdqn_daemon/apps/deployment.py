"""The record of a deployed application. It is stored before Heat is asked for anything."""

import dataclasses
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kdqn_daemon.apps import objectives, routing
from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.planning import Placement
from kdqn_daemon.apps.sites import Site
from kdqn_daemon.apps.strategies import Weights
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.scaling import groups

VERSION = 1
SIZE_PARAMETER = "size"


@dataclass
class Part:
    """The application at one site: a Heat stack."""

    site: Site
    stack: str
    replicas: int  # as planned; 0 for a stack that is to be deleted
    reason: str = ""
    state: str = "pending"  # or deployed, failed
    detail: str = ""
    built: bool = False  # whether it has ever been deployed

    def found_no_host(self) -> bool:
        return self.state == "failed" and "No valid host" in self.detail


@dataclass
class Deployment:
    app: App
    weights: Weights
    decided_by: str
    digest: str  # of all that the operator stated; the same digest resumes the same plan
    parts: list[Part]
    version: int = VERSION

    @classmethod
    def restore(cls, record: dict[str, Any]) -> "Deployment":
        if record["version"] != VERSION:
            raise KdqnError("An application was stored by a newer release; upgrade this one")
        parts = [Part(**part | {"site": Site(**part["site"])}) for part in record["parts"]]
        fields: dict[str, Any] = record | {"app": App(**record["app"]), "parts": parts}
        return cls(**fields)

    def wanted(self) -> list[Part]:
        return [part for part in self.parts if part.replicas]

    def state(self) -> str:
        states = {part.state for part in self.parts}
        if not self.wanted():
            return "deleting"
        return "failed" if "failed" in states else "pending" if "pending" in states else "deployed"

    def target(self, part: Part) -> groups.Target:
        site = part.site
        return groups.Target(
            part.stack, self.app.group, SIZE_PARAMETER, cloud=site.cloud, region=site.region
        )

    def shares(
        self, serving: Mapping[str, int], loads: Mapping[str, float], demand: float | None
    ) -> dict[str, float]:
        """serving and loads are by site name; a site with no load there has its planned one."""
        sites = {part.site.name: part.site for part in self.parts}
        if not serving:
            return {}
        now = [
            dataclasses.replace(sites[name], load=loads.get(name, sites[name].load))
            for name in serving
        ]
        scores = objectives.score(self.app, now, self.weights)
        # A load that was measured lately includes the replicas already.
        unmeasured = [0 if name in loads else count for name, count in serving.items()]
        by_site = dict(zip(serving, scores.base + unmeasured * scores.growth, strict=True))
        return routing.shares(serving, by_site, demand)

    def planned_shares(self) -> dict[str, float]:
        return self.shares(
            {part.site.name: part.replicas for part in self.wanted()}, {}, self.app.demand
        )

    def scaled_groups(self) -> dict[str, groups.Group]:
        return {
            f"{self.app.name}/{part.site.name}": groups.restore(self.target(part), sizing)
            for part in self.wanted()
            if (sizing := self.app.autoscale) and part.built
        }


def parts_for(app: App, placements: Sequence[Placement], earlier: Sequence[Part]) -> list[Part]:
    """Keep the stack of each site that stays, and mark the other stacks for deletion."""
    leaving = list(earlier)
    parts = []
    for site, replicas, reason in placements:
        # The random part keeps a stranger's stack from ever being taken for ours.
        stack = f"kdqn-{app.name}-{site.name}-{secrets.token_hex(4)}"
        part = Part(dataclasses.replace(site, free_on_hosts=None), stack, replicas, reason)
        if kept := next((old for old in leaving if _place(old.site) == _place(site)), None):
            leaving.remove(kept)
            part.stack, part.built = kept.stack, kept.built
        parts.append(part)
    return parts + [dataclasses.replace(part, replicas=0) for part in leaving]


def vacated(sites: Sequence[Site], earlier: Deployment) -> list[Site]:
    """The sites without what is deployed now, so that a new plan does not compete with the old."""
    held = {_place(part.site): part.replicas for part in earlier.parts if part.built}
    return [
        _without(
            site,
            earlier.app.replica,
            held.get(_place(site), 0),
            sum(count for place, count in held.items() if place[:2] == _place(site)[:2]),
        )
        for site in sites
    ]


def _without(site: Site, replica: dict[str, float], count: int, in_region: int) -> Site:
    needs = replica | {"instances": 1}
    quota = {name: left + in_region * needs.get(name, 0) for name, left in site.quota.items()}
    if site.free_on_hosts is None:
        return dataclasses.replace(site, quota=quota)
    return dataclasses.replace(
        site,
        quota=quota,
        load=max(site.load - count * objectives.load_added(replica, site), 0),
        free_on_hosts=site.free_on_hosts._replace(replicas=site.free_on_hosts.replicas + count),
    )


def _place(site: Site) -> tuple[str, ...]:
    return site.cloud, site.region, site.zone
