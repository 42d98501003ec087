"""A server, and a request for one."""

from collections.abc import Hashable
from typing import NamedTuple

from kdqn_daemon.fleet.resources import Resources, Size

STOPPED = "its status is SHUTOFF"  # it is held, but a drain moves it by cold migration


class Server(NamedTuple):
    """An empty field asks nothing."""

    uuid: str
    resources: Resources
    project: str = ""
    # What it asks of its host.
    zone: str = ""
    aggregate: str = ""
    numa_nodes: int = 0  # its CPUs and memory are split evenly over this many
    traits: tuple[str, ...] = ()  # a host must have these, and none that starts with "!"
    huge_pages: bool = False
    group: str = ""
    policy: str = ""  # the group's, if it is binding: "affinity" or "anti-affinity"
    soft_policy: str = ""  # likewise, if it is only a wish. Moves heed it too.
    # What it is called, and how it is placed.
    name: str = ""
    flavor: str = ""
    strategy: str = ""  # if its flavor or a hint names one
    app: str = ""
    # What limits moves. Each is a reason, in words that hold no names.
    held: str = ""  # it cannot move, or a move would harm it
    opt_out: str = ""  # it can, but has asked not to

    @property
    def kind(self) -> Hashable:
        """It is the same for all servers with one shape."""
        asked = frozenset(self.resources.items())
        return asked, self.zone, self.aggregate, self.numa_nodes, self.traits, self.huge_pages

    @property
    def shape(self) -> "Server":
        """What any server like it asks of a host, whoever boots it."""
        needs = self.zone, self.aggregate, self.numa_nodes, self.traits, self.huge_pages
        return Server("", self.resources, "", *needs)


class Request(NamedTuple):
    """What Nova's scheduler was asked for."""

    server: Server  # with no resources if Nova does not say
    count: int = 1  # type: ignore[assignment]  # of such servers, where known
    request_id: str = ""
    move: bool = False


class Resident(NamedTuple):
    """A server's place in a Fleet."""

    server: Server
    host: str  # Host.uuid
    claim: Resources  # what it takes there, in its NUMA nodes too
    size: Size  # of that claim
    started: float
    lasting: float | None  # the chance that it is long-lived
