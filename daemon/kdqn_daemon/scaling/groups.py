"""The groups to scale, as the operator describes them."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import Field

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import documents
from kdqn_daemon.files.documents import Fault, Integer, Number, Section, Text, between, one_of
from kdqn_daemon.scaling.policy import FORECASTERS, MAX_BOOT_MINUTES, PLANNERS, Policy

MAX_SIZE = 100_000


@dataclass(frozen=True)
class Target:
    """Where a group is, and how it is resized: by a parameter, or else by two policies."""

    stack: str
    resource: str
    parameter: str = ""
    signal_out: str = ""
    signal_in: str = ""
    cloud: str = ""  # an entry of clouds.yaml; empty for the daemon's own cloud
    region: str = ""


@dataclass(frozen=True)
class Source:
    """How load is measured. Exactly one of the first three is set."""

    weights: dict[str, float] = field(default_factory=dict)
    member_query: str = ""
    total_query: str = ""
    full: float = 0.8  # the load at which a member counts as fully busy
    warm_up_minutes: float = 5
    past_members: str = ""  # label matchers that also find members that are gone


@dataclass(frozen=True)
class Group:
    target: Target
    source: Source
    policy: Policy
    mode: str = ""  # empty to follow the daemon


Share = Annotated[Number, between(0, 1)]
Size = Annotated[Integer, between(1, MAX_SIZE)]


class _Weights(Section):
    blank_is_absent = False

    cpu: Share = 0
    memory: Share = 0
    disk: Share = 0
    bandwidth: Share = 0

    @pydantic.model_validator(mode="after")
    def _add_up(self) -> Self:
        if not math.isclose(total := sum(self.stated().values()), 1, abs_tol=0.011):
            raise Fault(f"they add up to {total:g}, not 1")
        return self


class _Load(Section):
    weights: _Weights | None = None
    member_query: Text = ""
    total_query: Text = ""
    full: Annotated[Number, Field(ge=1e-9)] = Source.full
    warm_up_minutes: Annotated[Number, between(0, 1440)] | None = None
    past_members: Text = ""

    @pydantic.model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = [key for key in ("weights", "member_query", "total_query") if self.has(key)]
        if len(given) > 1:
            raise Fault(f"give either `{given[0]}` or `{given[1]}`", given[1])
        if self.weights or not given:
            if not 0.05 <= self.full <= 0.95:
                raise Fault(f"{self.full:g} is not a share from 0.05 to 0.95", "full")
        elif not getattr(self, given[0]):
            raise Fault("is empty", given[0])
        elif not self.has("full"):  # a query's unit is unknown, so there is no default
            raise Fault("is required", "full")
        return self

    def source(self, boot_minutes: int) -> Source:
        weights: dict[str, float] = {} if self.member_query or self.total_query else {"cpu": 1}
        if self.weights:
            weights = {name: share for name, share in self.weights if share}
        return Source(**{"warm_up_minutes": boot_minutes, **self.stated(), "weights": weights})


class _Steps(Section):
    above: Annotated[Number, Field(ge=0.01)] = Policy.step_above
    below: Number = Policy.step_below
    out: Annotated[Number, between(1, 100)] = Policy.step_out
    in_: Share = Field(default=Policy.step_in, alias="in")

    @pydantic.model_validator(mode="after")
    def _are_in_order(self) -> Self:
        if self.below >= self.above:
            raise Fault(f"{self.below:g} must be less than `above`, {self.above:g}", "below")
        return self


class Sizing(Section):
    """What a group and an application's `autoscale` both state."""

    min_size: Size = Policy.min_size
    max_size: Size
    boot_minutes: Annotated[Integer, between(0, MAX_BOOT_MINUTES)] = Policy.boot_minutes
    scale_in_minutes: Annotated[Integer, between(0, 1440)] = Policy.scale_in_minutes
    unserved_percent: Annotated[Number, between(0.001, 50)] = Policy.unserved_percent
    forecaster: Annotated[str, one_of(*FORECASTERS)] = Policy.forecaster
    planner: Annotated[str, one_of(*PLANNERS)] = Policy.planner
    steps: _Steps = Field(default_factory=_Steps)
    load: _Load = Field(default_factory=_Load)
    mode: Annotated[str, one_of("active", "shadow")] = ""

    @pydantic.model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.max_size < self.min_size:
            raise Fault(f"{self.max_size} is below {self.min_size}", "max_size")
        return self

    def plain(self) -> dict[str, Any]:
        """Return plain values, which an application stores until restore()."""
        policy = {key: value for key, value in self if key in Policy.__dataclass_fields__}
        policy |= {f"step_{key.rstrip('_')}": value for key, value in self.steps}
        source = vars(self.load.source(self.boot_minutes))
        return {"policy": policy, "source": source, "mode": self.mode}


class _Signals(Section):
    out: Text
    in_: Text = Field(alias="in")


class _Group(Sizing):
    stack: Text
    resource: Text
    parameter: Text = ""
    signals: _Signals | None = None
    cloud: Text = ""
    region: Text = ""

    @pydantic.model_validator(mode="after")
    def _can_be_resized(self) -> Self:
        if self.has("parameter") == self.has("signals"):
            raise Fault("give either `parameter` or `signals`")
        if self.has("region") and not self.has("cloud"):
            raise Fault("needs `cloud` beside it", "region")
        return self

    def target(self) -> Target:
        out, in_ = (self.signals.out, self.signals.in_) if self.signals else ("", "")
        return Target(self.stack, self.resource, self.parameter, out, in_, self.cloud, self.region)


class _File(documents.Top):
    groups: documents.Mapping[Any] = Field(default_factory=dict)  # each is checked alone


def parse_groups(body: str, path: Path | str) -> dict[str, Group | KdqnError]:
    """A fault in one group takes that group's place. A fault in the whole file is raised."""
    document = documents.Document(body, path)
    groups: dict[str, Group | KdqnError] = {}
    owners: dict[tuple[str, ...], str] = {}
    spellings: dict[str, str] = {}
    for name in document.check(_File).groups:
        if (other := spellings.setdefault(name.lower(), name)) != name:
            # MariaDB would take them for one.
            raise document.error(f"differs from {other} only in letter case", "groups", name)
        if not documents.NAME.fullmatch(name):
            groups[ascii(name)[:200]] = document.error(documents.not_a_name(name), "groups", name)
            continue
        try:
            group = document.check(_Group, "groups", name)
            owner = owners.setdefault(
                (group.cloud, group.region, group.stack, group.resource), name
            )
            if owner != name:
                problem = f"the group {owner} already scales this resource"
                raise document.error(problem, "groups", name, "resource")
            groups[name] = restore(group.target(), group.plain())
        except KdqnError as error:
            groups[name] = error
    return groups


def restore(target: Target, sizing: dict[str, Any]) -> Group:
    return Group(target, Source(**sizing["source"]), Policy(**sizing["policy"]), sizing["mode"])
