"""The one YAML reader. Every error names the file, the line and the key.

pydantic is handed YAML's nodes, so a value stays text until a field asks for a type. No tag can
run code, and a site called `no` or a version `1.10` is not turned into something else.
"""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic
import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text

MAX_BYTES = 2 * 2**20
VERSION = 1
LARGEST = 1e12
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# Such a name is safe in a HAProxy command, a stack's name, a URL and a log.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
TAG = "tag:yaml.org,2002:"
NULL = TAG + "null"
PLAIN_TAGS = {TAG + kind for kind in ("map", "seq", "str", "int", "float", "bool", "timestamp")}
PROBLEMS = {
    "missing": "is required",
    "greater_than_equal": "{value} is below {ge:g}",
    "less_than_equal": "{value} is above {le:g}",
    "int_from_float": "{value} is not a whole number",
}

T = TypeVar("T")
S = TypeVar("S", bound="Section")
Entries = dict[str, tuple[yaml.Node, yaml.Node]]  # a key's node, and its value's


class Fault(ValueError):
    """For a validator to raise. keys lead from what it checks to what is wrong."""

    def __init__(self, problem: str, *keys: str, node: yaml.Node | None = None) -> None:
        super().__init__(problem)
        self.keys, self.node = keys, node


def _scalar(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise Fault("must be a single value; put text with {} in quotes")
    if node.tag not in {*PLAIN_TAGS, NULL, TAG + "value"}:
        raise Fault(f"the tag {node.tag!r} is not allowed")
    return str(node.value).strip()


def _entries(node: yaml.Node, done: dict[int, Entries]) -> Entries:
    """Apply `<<` merges. PyYAML's own way takes exponential time, and hides a repeated key."""
    if not isinstance(node, yaml.MappingNode) or node.tag not in PLAIN_TAGS:
        raise Fault("must be a mapping of `key: value` lines")
    if id(node) not in done:
        merged: Entries = {}
        own: Entries = {}
        for key, value in node.value:
            if key.tag == TAG + "merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = _entries(source, done) | merged
            elif (name := _scalar(key)) in own:
                first = own[name][0].start_mark.line + 1
                raise Fault(f"is already on line {first}", name, node=key)
            else:
                own[name] = key, value
        done[id(node)] = merged | own
    return done[id(node)]


def mapping(node: yaml.Node) -> dict[str, yaml.Node]:
    try:
        return {name: value for name, (_, value) in _entries(node, {}).items()}
    except RecursionError:
        raise Fault("merges itself, or too many others") from None


def sequence(node: yaml.Node) -> list[yaml.Node]:
    if not isinstance(node, yaml.SequenceNode):
        raise Fault("must be a list, such as [first, second]")
    return list(node.value)


def verbatim(node: yaml.Node) -> str:
    """A value as it was written, with its spaces."""
    _scalar(node)
    return str(node.value)


def scalar(node: yaml.Node) -> str:
    if node.tag == NULL:
        raise Fault("is required")
    return _scalar(node)


def _number(node: yaml.Node) -> float:
    if not NUMBER.fullmatch(written := scalar(node)):
        hint = "write it like 1234.5, with no unit: the key's name gives the unit"
        raise Fault(f"{written[:80]!r} is not a plain number; {hint}")
    if abs(value := float(written)) > LARGEST:
        raise Fault(f"{written[:80]} is too large")
    return value


def _texts(node: yaml.Node) -> list[str]:
    if isinstance(node, yaml.SequenceNode):
        return list(map(_scalar, node.value))
    return [word.strip() for word in scalar(node).split(",") if word.strip()]


def not_a_name(value: str) -> str:
    rule = "up to 63 ASCII letters, digits and _.-, starting with a letter or digit"
    return f"{value[:80]!r} is not a name; use {rule}"


def _name(value: str) -> str:
    if not NAME.fullmatch(value):
        raise Fault(not_a_name(value))
    return value


def between(least: float, most: float) -> Any:
    return Field(ge=least, le=most)


def one_of(*choices: str) -> BeforeValidator:
    def choose(node: yaml.Node) -> str:
        if (value := scalar(node)).lower() not in choices:
            raise Fault(f"{value[:80]!r} is not one of {', '.join(choices)}")
        return value.lower()

    return BeforeValidator(choose)


Text = Annotated[str, BeforeValidator(scalar)]
Texts = Annotated[list[str], BeforeValidator(_texts)]  # a list, one value, or `a, b`
Name = Annotated[Text, AfterValidator(_name)]
Number = Annotated[float, Field(ge=0), BeforeValidator(_number)]
Integer = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Mapping = Annotated[dict[str, T], BeforeValidator(mapping)]
Items = Annotated[list[T], BeforeValidator(sequence)]


class Section(pydantic.BaseModel):
    """A mapping with known keys."""

    blank_is_absent: ClassVar[bool] = True  # or else a key with no value is a fault
    is_ours: ClassVar[bool] = True  # another program's format may have keys that we do not use

    # Only the commands that read such a file pay for building its schema.
    model_config = pydantic.ConfigDict(defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_node(cls, node: Any) -> dict[str, yaml.Node]:
        given = node if isinstance(node, dict) else mapping(node)
        keys = [field.alias or key for key, field in cls.model_fields.items()]
        for key in given:
            if key not in keys and cls.is_ours:
                close = difflib.get_close_matches(key.lower(), keys, 1)
                hint = f"did you mean {close[0]}?" if close else f"use {', '.join(keys)}"
                raise Fault(f"unknown key; {hint}", key)
        return {
            key: value
            for key, value in given.items()
            if value.tag != NULL or not cls.blank_is_absent
        }

    def has(self, key: str) -> bool:
        return key in self.model_fields_set

    def stated(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class Top(Section):
    """The top of a file."""

    version: Integer = VERSION

    @pydantic.field_validator("version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != VERSION:
            raise Fault(f"this release reads version {VERSION} only")
        return version


class Document:
    def __init__(self, body: str, path: Path | str) -> None:
        """Raises KdqnError unless body is one YAML document."""
        body = body.replace("\N{NO-BREAK SPACE}", " ")  # pasted from a web page
        try:
            nodes = [node for node in yaml.compose_all(body, yaml.SafeLoader) if node.tag != NULL]
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
            raise KdqnError(f"{path}, line {line}: not YAML: {error.problem}{hint}") from error
        except (yaml.YAMLError, ValueError) as error:
            raise KdqnError(f"{path}: not YAML: {str(error).splitlines()[0]}") from error
        except RecursionError:
            raise KdqnError(f"{path}: nested too deeply") from None
        if len(nodes) != 1:
            raise KdqnError(f"{path}: holds {len(nodes)} YAML documents, but one is needed")
        self._path, self._root = path, nodes[0]
        self._flattened: dict[int, Entries] = {}

    def has(self, key: str) -> bool:
        return self._find([key])[1] is not self._root

    def check(self, model: type[S], *keys: str) -> S:
        """Return the whole document, or the part that keys lead to. Raises KdqnError."""
        try:
            return model.model_validate(self._find(keys)[1])
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            context = first.get("ctx", {})
            keys += tuple(map(str, first["loc"]))
            if isinstance(fault := context.get("error"), Fault):
                raise self.error(str(fault), *keys, *fault.keys, node=fault.node) from None
            problem = str(fault or first["msg"])
            if template := PROBLEMS.get(first["type"]):
                problem = template.format(value=self._find(keys)[1].value[:80], **context)
            raise self.error(problem, *keys) from None

    def error(self, problem: str, *keys: str, node: yaml.Node | None = None) -> KdqnError:
        line = (node or self._find(keys)[0]).start_mark.line + 1
        place = ".".join(k if k.isprintable() and len(k) <= 80 else repr(k[:80]) for k in keys)
        where = filter(None, [str(self._path), f"line {line}", place])
        return KdqnError(f"{', '.join(where)}: {problem}")

    def _find(self, keys: Sequence[str]) -> tuple[yaml.Node, yaml.Node]:
        """Follow keys as far as they lead. Return the last one's node, and its value's."""
        found = self._root, self._root
        for key in keys:
            if isinstance(found[1], yaml.SequenceNode) and key.isdigit():
                found = (found[1].value[int(key)],) * 2
                continue
            try:
                found = _entries(found[1], self._flattened)[key]
            except (Fault, KeyError, RecursionError):
                break
        return found


def read(path: Path | str, model: type[S]) -> S:
    return Document(text.read_text(path, MAX_BYTES), path).check(model)
