import dataclasses
import itertools
import re
import urllib.parse
from typing import Any

from kdqn_dashboard import pages

HOT_PERCENT = 90  # as the rebalancer has it
ROOMY = 120  # with more hosts than this, the tiles are small
MOST_NAMED = 24
OUT = ("disabled or down", "failed to wake", "buried", "penalised")


@dataclasses.dataclass
class Tile:
    """A figure that is not known is None."""

    name: str
    zone: str
    state: str
    servers: int
    vcpus: int | None  # this and the next two are percentages
    memory: int | None
    load: int | None
    stranded: int | None  # servers that its loss would leave with no host

    @property
    def label(self) -> str:
        """Its domain would not fit."""
        return self.name.split(".")[0]

    @property
    def is_hot(self) -> bool:
        return self.load is not None and self.load > HOT_PERCENT

    @property
    def is_out(self) -> bool:
        return self.state in OUT

    @property
    def is_resting(self) -> bool:
        return self.state not in ("in use", "empty", *OUT)

    @property
    def bars(self) -> list[tuple[str, int | None]]:
        return [("vCPUs", self.vcpus), ("Memory", self.memory), ("Load", self.load)]


def _percent(host: dict[str, Any], *classes: str) -> int | None:
    used, total = (sum(host[key].get(each, 0) for each in classes) for key in ("used", "capacity"))
    return round(100 * used / total) if total else None


def _natural(name: str) -> list[Any]:
    """kvm2 comes before kvm10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _tiles(reader: pages.Reader) -> list[Tile] | None:
    if (hosts := reader.get("/hosts")) is None:
        return None
    exposures = reader.get("/failover") if hosts else []
    stranded = {each["name"]: len(each["stranded"]) for each in exposures or ()}
    return [
        Tile(
            name=host["name"],
            zone=host["zone"],
            state=host["state"],
            servers=host["servers"],
            vcpus=_percent(host, "VCPU", "PCPU"),
            memory=_percent(host, "MEMORY_MB"),
            load=None if host["load"] is None else round(100 * host["load"]),
            stranded=None if exposures is None else stranded.get(host["name"], 0),
        )
        for host in sorted(hosts, key=lambda host: (host["zone"], _natural(host["name"])))
    ]


class Cloud(pages.Page):
    template_name = "kdqn/cloud.html"
    page_title = "Cloud"

    def read(self, reader: pages.Reader) -> dict[str, Any]:
        if (tiles := _tiles(reader)) is None:
            return {}
        kinds = {
            "Hot": sorted((t for t in tiles if t.is_hot), key=lambda t: -(t.load or 0)),
            "Their loss would strand servers": [t for t in tiles if t.stranded],
            "Out of service, or failing": [t for t in tiles if t.is_out],
        }
        return {
            "tiles": tiles,
            "is_small": len(tiles) > ROOMY,
            "is_risk_unknown": any(tile.stranded is None for tile in tiles),
            "zones": [
                (zone, list(its)) for zone, its in itertools.groupby(tiles, lambda t: t.zone)
            ],
            "attention": [
                (title, its[:MOST_NAMED], len(its[MOST_NAMED:]))
                for title, its in kinds.items()
                if its
            ],
        }


class Host(pages.Page):
    template_name = "kdqn/host.html"
    page_title = "Host"

    def read(self, reader: pages.Reader) -> dict[str, Any]:
        name = self.kwargs["host"]
        servers = reader.get(f"/hosts/{urllib.parse.quote(name, '')}/servers")
        return {
            "name": name,
            "servers": servers,
            "is_measured": any(each["busy_cores"] is not None for each in servers or ()),
        }
