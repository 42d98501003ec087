"""What an application needs."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kdqn_daemon.apps import sites, strategies
from kdqn_daemon.apps.strategies import Weights
from kdqn_daemon.files import documents
from kdqn_daemon.files.documents import Section
from kdqn_daemon.scaling import groups

DEMANDS = (*sites.RESOURCES, "bandwidth_mbps", "traffic_gb_per_hour")
LIMITS = ("max_latency_ms", "max_loss_percent", "min_availability_percent")
KEYS = (
    *("name", "type", "project", "scenarios", "technologies", "replica", "replicas", "min_sites"),
    *("max_replicas_per_site", "sla", "strategy", "heat", "autoscale", "routing"),
)
MAX_REPLICAS = 10_000


@dataclass(frozen=True)
class App:
    name: str
    type: str
    replica: dict[str, float] = field(default_factory=dict)  # those of DEMANDS that are stated
    replicas: int = 1
    min_sites: int = 1
    max_replicas_per_site: int = MAX_REPLICAS
    project: str = ""
    scenarios: list[str] = field(default_factory=list)
    technologies: list[str] = field(default_factory=list)
    sla: dict[str, float] = field(default_factory=dict)  # those of LIMITS that are stated
    strategy: Weights | None = None
    template: str = ""
    group: str = "replicas"  # the template's group resource
    parameters: dict[str, str] = field(default_factory=dict)
    autoscale: dict[str, Any] | None = None  # see groups.read_sizing
    backend: str = ""  # in HAProxy
    demand: float | None = None  # how many replicas the requests keep fully busy
    demand_query: str = ""


def read_app(path: Path | str) -> App:
    app = documents.read(path, KEYS)
    replica = app.section("replica", DEMANDS)
    sla = app.section("sla", LIMITS)
    heat = app.section("heat", ["template", "group", "parameters"])
    routing = app.section("routing", ["backend", "demand", "demand_query"])
    replicas = app.integer("replicas", minimum=1, maximum=MAX_REPLICAS)
    if (min_sites := app.integer("min_sites", 1, minimum=1)) > replicas:
        raise app.error(f"{replicas} replicas cannot span {min_sites} sites", "min_sites")
    if sla.number("min_availability_percent", 100, maximum=100) <= 1:
        raise sla.error("is a percentage: write 99.9, not 0.999", "min_availability_percent")
    replica.number("vcpus", minimum=0.001)
    return App(
        name=app.name(app.text("name"), "name"),
        type=_label(app.text("type")),
        replica={key: replica.number(key) for key in replica.names() if replica.has(key)},
        replicas=replicas,
        min_sites=min_sites,
        max_replicas_per_site=app.integer("max_replicas_per_site", MAX_REPLICAS, minimum=1),
        project=app.name(app.text("project"), "project") if app.has("project") else "",
        scenarios=sorted({_label(tag) for tag in app.texts("scenarios")}),
        technologies=sorted({_label(tag) for tag in app.texts("technologies")}),
        sla={key: sla.number(key) for key in sla.names() if sla.has(key)},
        strategy=_strategy(app),
        template=str(Path(path).parent.resolve() / heat.text("template"))
        if app.has("heat")
        else "",
        group=heat.text("group", App.group),
        parameters=sites.read_parameters(heat),
        autoscale=groups.read_sizing(app.section("autoscale", groups.SIZING_KEYS))
        if app.has("autoscale")
        else None,
        backend=routing.name(routing.text("backend"), "backend") if routing.has("backend") else "",
        demand=routing.number("demand", None),
        demand_query=routing.text("demand_query", ""),
    )


def _label(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()[:255]


def _strategy(app: Section) -> Weights | None:
    try:
        if app.has_section("strategy"):
            mix = app.section("strategy", strategies.NAMES)
            return strategies.normalised({name: mix.number(name) for name in mix.names()})
        return strategies.parse(app.text("strategy")) if app.has("strategy") else None
    except ValueError as error:
        raise app.error(str(error), "strategy") from None
