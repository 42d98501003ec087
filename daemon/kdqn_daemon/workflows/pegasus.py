"""Pegasus 5 YAML."""

import shlex
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from kdqn_daemon.files import documents
from kdqn_daemon.files.documents import Fault, Items, Number, Section, Text
from kdqn_daemon.workflows.declared import Edge, Task, edges_by_file


def _file_name(node: yaml.Node) -> str:
    """A file may be named by itself, or by a mapping with its logical name."""
    if isinstance(node, yaml.MappingNode):
        node = documents.mapping(node).get("lfn", node)
    return documents.verbatim(node)


def _plain_job(kind: str) -> str:
    if kind != "job":
        raise Fault("is a sub-workflow; expand it into jobs first")
    return kind


Word = Annotated[str, BeforeValidator(_file_name)]


class _Open(Section):
    is_ours = False


class _Figures(_Open):
    runtime: Number | None = None
    size: Number | None = None


class _Profiles(_Open):
    pegasus: _Figures | None = None


class _Program(_Open):
    name: Text = ""
    profiles: _Profiles | None = None

    def runtime(self) -> float | None:
        return self.profiles.pegasus.runtime if self.profiles and self.profiles.pegasus else None


class _Site(_Program):
    pfn: Text = ""


class _Transformation(_Program):
    sites: Items[_Site] = Field(default_factory=list)


class _Catalog(_Open):
    transformations: Items[_Transformation] = Field(default_factory=list)


class _Use(_Open):
    lfn: Text
    type: Text
    size: Number | None = None
    metadata: _Figures | None = None
    optional: Text = ""

    def bytes(self) -> float | None:
        return self.metadata.size if self.size is None and self.metadata else self.size


class _Job(_Program):
    type: Annotated[Text, AfterValidator(_plain_job)] = "job"
    id: Text
    arguments: Items[Word] = Field(default_factory=list)
    uses: Items[_Use] = Field(default_factory=list)
    stdin: Word = ""
    stdout: Word = ""
    stderr: Word = ""

    def files(self, direction: str) -> dict[str, float | None]:
        needed = (use for use in self.uses if use.optional.lower() != "true")
        return {use.lfn: use.bytes() for use in needed if use.type in (direction, "inout")}


class _Dependency(_Open):
    id: Text
    children: Items[Text] = Field(default_factory=list)


class _File(_Open):
    jobs: Items[_Job]
    dependencies: Items[_Dependency] = Field(default_factory=list, alias="jobDependencies")
    catalog: _Catalog | None = Field(default=None, alias="transformationCatalog")


def _command(job: _Job, sites: list[_Site]) -> list[str]:
    """Pegasus joins the arguments with spaces, and splits them again when it starts the job."""
    paths = [site.pfn.removeprefix("file://") for site in sites if site.pfn]
    try:
        arguments = shlex.split(" ".join(job.arguments))
    except ValueError:  # an unmatched quote
        arguments = job.arguments
    return [next((path for path in paths if "://" not in path), job.name), *arguments]


def parse(document: documents.Document) -> tuple[list[Task], list[Edge]]:
    file = document.check(_File)
    programs = {each.name: each for each in file.catalog.transformations} if file.catalog else {}
    tasks = []
    for job in file.jobs:
        program = programs.get(job.name)
        sources: list[Any] = [job, program, *program.sites] if program else [job]
        runtime = next((each.runtime() for each in sources if each.runtime() is not None), None)
        streams = {
            key: name for key in ("stdin", "stdout", "stderr") if (name := getattr(job, key))
        }
        command = _command(job, program.sites if program else [])
        files = job.files("input"), job.files("output")
        tasks.append(Task(job.id, runtime, *files, job.name, command, streams))
    stated = [(parent.id, child) for parent in file.dependencies for child in parent.children]
    return tasks, stated + edges_by_file(tasks)
