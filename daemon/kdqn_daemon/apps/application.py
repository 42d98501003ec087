"""What an application needs."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
import yaml
from pydantic import Field

from kdqn_daemon.apps import sites, strategies
from kdqn_daemon.apps.strategies import Weights
from kdqn_daemon.files import documents
from kdqn_daemon.files.documents import Fault, Integer, Mapping, Name, Number, Section, Text, Texts
from kdqn_daemon.scaling import groups

MAX_REPLICAS = 10_000


@dataclass(frozen=True)
class App:
    name: str
    type: str
    replica: dict[str, float] = field(default_factory=dict)  # the demands that are stated
    replicas: int = 1
    min_sites: int = 1
    max_replicas_per_site: int = MAX_REPLICAS
    project: str = ""
    scenarios: list[str] = field(default_factory=list)
    technologies: list[str] = field(default_factory=list)
    sla: dict[str, float] = field(default_factory=dict)  # the limits that are stated
    strategy: Weights | None = None
    template: str = ""
    group: str = "replicas"  # the template's group resource
    parameters: dict[str, str] = field(default_factory=dict)
    autoscale: dict[str, Any] | None = None  # see groups.Sizing.plain
    backend: str = ""  # in HAProxy
    demand: float | None = None  # how many replicas the requests keep fully busy
    demand_query: str = ""


class _Replica(sites.Resources):
    vcpus: Annotated[Number, Field(ge=0.001)]
    bandwidth_mbps: Number = 0
    traffic_gb_per_hour: Number = 0


class _Sla(Section):
    max_latency_ms: Number = 0
    max_loss_percent: Number = 0
    min_availability_percent: sites.Availability = 0


class _Heat(Section):
    template: Text
    group: Text = App.group
    parameters: Mapping[Text] = Field(default_factory=dict)


class _Routing(Section):
    backend: Name = ""
    demand: Number | None = None
    demand_query: Text = ""


class _Mix(Section):
    blank_is_absent = False

    cost: Number = 0
    load: Number = 0
    energy: Number = 0
    sla: Number = 0


class _File(documents.Top):
    name: Name
    type: Text
    project: Name = ""
    scenarios: Texts = Field(default_factory=list)
    technologies: Texts = Field(default_factory=list)
    replica: _Replica
    replicas: Annotated[Integer, Field(ge=1, le=MAX_REPLICAS)]
    min_sites: Annotated[Integer, Field(ge=1)] = 1
    max_replicas_per_site: Annotated[Integer, Field(ge=1)] = MAX_REPLICAS
    sla: _Sla = Field(default_factory=_Sla)
    strategy: Weights | None = None
    heat: _Heat | None = None
    autoscale: groups.Sizing | None = None
    routing: _Routing = Field(default_factory=_Routing)

    @pydantic.field_validator("strategy", mode="plain")
    @classmethod
    def _weights(cls, node: yaml.Node) -> Weights:
        if isinstance(node, yaml.MappingNode):
            return strategies.normalised(dict(_Mix.model_validate(node)))
        return strategies.parse(documents.scalar(node))

    @pydantic.model_validator(mode="after")
    def _spans_its_sites(self) -> Self:
        if self.min_sites > self.replicas:
            raise Fault(f"{self.replicas} replicas cannot span {self.min_sites} sites", "min_sites")
        return self


def read_app(path: Path | str) -> App:
    app = documents.read(path, _File)
    heat = app.heat
    return App(
        name=app.name,
        type=_label(app.type),
        replica=app.replica.stated(),
        replicas=app.replicas,
        min_sites=app.min_sites,
        max_replicas_per_site=app.max_replicas_per_site,
        project=app.project,
        scenarios=sorted(set(map(_label, app.scenarios))),
        technologies=sorted(set(map(_label, app.technologies))),
        sla=app.sla.stated(),
        strategy=app.strategy,
        template=str(Path(path).parent.resolve() / heat.template) if heat else "",
        group=heat.group if heat else App.group,
        parameters=heat.parameters if heat else {},
        autoscale=app.autoscale.plain() if app.autoscale else None,
        **app.routing.stated(),
    )


def _label(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()[:255]
