"""The table of routes: which action each one calls, and who may call it by default."""

import dataclasses
import enum
import functools
import inspect
import re
import typing
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import pydantic

from kdqn_daemon.actions import (
    approval,
    audit,
    capacity,
    explain,
    hosts,
    maintenance,
    models,
    planning,
    power,
    rebalancer,
    scaling,
    status,
)

PREFIX = "/v1"
T = TypeVar("T")


class Access(enum.StrEnum):
    """The rules on which the policies rest."""

    LOOK = "kdqn:look"
    ACT = "kdqn:act"  # these routes are orders: each is recorded, and carried out once
    OWN = "kdqn:look_or_own"


class Lane(enum.Enum):
    """Long work runs in a process for each of these, so that neither holds up the other."""

    PLANS = enum.auto()
    EXPLANATIONS = enum.auto()


class Answer(pydantic.BaseModel, Generic[T]):
    result: T
    notes: list[str] = pydantic.Field(description="What the result leaves unknown.")
    faults: list[str] = pydantic.Field(description="What needs an operator's attention.")
    next: int | None = pydantic.Field(None, description="The marker of a list's next page.")


class Problem(pydantic.BaseModel):
    message: str


@dataclasses.dataclass(frozen=True)
class Route:
    method: str
    path: str
    action: Callable[..., Any]
    access: Access
    name: str
    lane: Lane | None = None

    @property
    def policy(self) -> str:
        return f"kdqn:{self.name}"

    @property
    def summary(self) -> str:
        return inspect.getdoc(self.action) or ""

    @property
    def in_path(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        """The action's, without its caller."""
        whole = inspect.signature(self.action)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    @property
    def is_list(self) -> bool:
        return typing.get_origin(self.signature.return_annotation) is list

    @property
    def is_log(self) -> bool:
        """Its action does the paging, by the ids of its items."""
        return "marker" in self.signature.parameters

    @functools.cached_property
    def answer(self) -> type[Answer]:
        generic: Any = Answer
        name = self.name.title().replace(":", "").replace("_", "") + "Answer"
        return pydantic.create_model(name, __base__=generic[self.signature.return_annotation])


LOOK, ACT, OWN = Access
PLANS, EXPLANATIONS = Lane
ROUTES = [
    Route("GET", "/status", status.status, LOOK, "status"),
    Route("GET", "/clusters", status.clusters, LOOK, "clusters"),
    Route("GET", "/hosts", hosts.listing, LOOK, "hosts"),
    Route("GET", "/hosts/{host}/servers", hosts.servers_on, LOOK, "hosts:servers"),
    Route("GET", "/capacity", capacity.survey, LOOK, "capacity", PLANS),
    Route("GET", "/failover", capacity.exposures, LOOK, "failover", PLANS),
    Route("GET", "/failover/evacuations", capacity.evacuations, LOOK, "evacuations", PLANS),
    Route("GET", "/explanation", explain.explain, LOOK, "explanation", EXPLANATIONS),
    Route("GET", "/servers/{server}/summary", explain.for_tenant, OWN, "summary", EXPLANATIONS),
    Route("GET", "/audit", audit.trail, LOOK, "audit"),
    Route("GET", "/rebalancing", rebalancer.status, LOOK, "rebalancing"),
    Route("GET", "/rebalancing/moves", rebalancer.history, LOOK, "rebalancing:moves"),
    Route("POST", "/rebalancing/preview", planning.plan_moves, LOOK, "rebalancing:preview", PLANS),
    Route("POST", "/rebalancing/pause", rebalancer.pause, ACT, "rebalancing:pause"),
    Route("POST", "/rebalancing/resume", rebalancer.resume, ACT, "rebalancing:resume"),
    Route("GET", "/plans", approval.listing, LOOK, "plans"),
    Route("GET", "/plans/{plan}", approval.show, LOOK, "plans:show"),
    Route("POST", "/plans/{plan}/approve", approval.approve, ACT, "plans:approve"),
    Route("POST", "/plans/{plan}/reject", approval.reject, ACT, "plans:reject"),
    Route("GET", "/maintenance", maintenance.status, LOOK, "maintenance"),
    Route("POST", "/maintenance/preview", maintenance.plan, LOOK, "maintenance:preview", PLANS),
    Route("POST", "/maintenance/start", maintenance.start, ACT, "maintenance:start"),
    Route("POST", "/maintenance/pause", maintenance.pause, ACT, "maintenance:pause"),
    Route("POST", "/maintenance/resume", maintenance.resume, ACT, "maintenance:resume"),
    Route("POST", "/maintenance/cancel", maintenance.cancel, ACT, "maintenance:cancel"),
    Route("POST", "/maintenance/done", maintenance.hand_back, ACT, "maintenance:done"),
    Route("GET", "/power", power.status, LOOK, "power"),
    Route("GET", "/power/reserve", power.reserve, LOOK, "power:reserve"),
    Route("GET", "/power/hosts", power.present, LOOK, "power:hosts"),
    Route("GET", "/power/steps", power.history, LOOK, "power:steps"),
    Route("POST", "/power/pause", power.pause, ACT, "power:pause"),
    Route("POST", "/power/resume", power.resume, ACT, "power:resume"),
    Route("POST", "/power/wake", power.wake, ACT, "power:wake"),
    Route("GET", "/scaling", scaling.status, LOOK, "scaling"),
    Route("GET", "/scaling/decisions", scaling.history, LOOK, "scaling:decisions"),
    Route("POST", "/scaling/pause", scaling.pause, ACT, "scaling:pause"),
    Route("POST", "/scaling/resume", scaling.resume, ACT, "scaling:resume"),
    Route("GET", "/models", models.listing, LOOK, "models"),
    Route("POST", "/models/{model}/promote", models.promote, ACT, "models:promote"),
    Route("POST", "/models/rollback", models.roll_back, ACT, "models:rollback"),
]
