"""The one YAML reader. Every error names the file, the line and the key.

Nothing is constructed from the document: a value stays text until it is asked for as a type. So
no tag can run code, and a site called `no` or a version `1.10` is not turned into something else.
"""

import difflib
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text

MAX_BYTES = 2 * 2**20
VERSION = 1
REQUIRED: Any = object()
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
LARGEST = 1e12
# Such a name is safe in a HAProxy command, a stack's name, a URL and a log.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
TAG = "tag:yaml.org,2002:"
PLAIN_TAGS = {TAG + kind for kind in ("map", "seq", "str", "int", "float", "bool", "timestamp")}

Entries = dict[str, tuple[yaml.Node, yaml.Node]]


def read(path: Path | str, keys: Collection[str]) -> "Section":
    """Return the top of a document that may hold these keys, and `version`."""
    return parse(text.read_text(path, MAX_BYTES), path, keys)


def parse(body: str, path: Path | str, keys: Collection[str]) -> "Section":
    body = body.replace("\N{NO-BREAK SPACE}", " ")  # pasted from a web page
    try:
        documents = [
            node for node in yaml.compose_all(body, yaml.SafeLoader) if node.tag != TAG + "null"
        ]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise KdqnError(f"{path}, line {line}: not YAML: {error.problem}{hint}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise KdqnError(f"{path}: not YAML: {str(error).splitlines()[0]}") from error
    except RecursionError:
        raise KdqnError(f"{path}: nested too deeply") from None
    if len(documents) != 1:
        raise KdqnError(f"{path}: holds {len(documents)} YAML documents, but one is needed")
    top = Section(path, "", documents[0], [*keys, "version"])
    if top.integer("version", VERSION) != VERSION:
        raise top.error(f"this release reads version {VERSION} only", "version")
    return top


class Section:
    """A mapping. A getter returns its default for a key that is absent or has no value."""

    def __init__(
        self, path: Path | str, place: str, node: yaml.Node, keys: Collection[str] | None
    ) -> None:
        self._path, self._place, self._node = path, place, node
        try:
            self._entries = self._flatten(node, {})
        except RecursionError:
            raise self._error_at(node, "", "merges itself, or too many others") from None
        for key in self._entries:
            if keys is not None and key not in keys:
                close = difflib.get_close_matches(key.lower(), keys, 1)
                hint = f"did you mean {close[0]}?" if close else f"use {', '.join(keys)}"
                raise self.error(f"unknown key; {hint}", key)

    def names(self) -> list[str]:
        return list(self._entries)

    def has(self, key: str) -> bool:
        return key in self._entries and self._entries[key][1].tag != TAG + "null"

    def has_section(self, key: str) -> bool:
        return self.has(key) and isinstance(self._entries[key][1], yaml.MappingNode)

    def error(self, problem: str, key: str = "") -> KdqnError:
        node = self._entries[key][0] if key in self._entries else self._node
        return self._error_at(node, key, problem)

    def section(self, key: str, keys: Collection[str] | None = None) -> "Section":
        """Return the mapping under key, empty if absent. Without keys, it may hold any."""
        node: yaml.Node = yaml.MappingNode(TAG + "map", [], self._node.start_mark)
        if self.has(key):
            node = self._entries[key][1]
        return Section(self._path, self._below(key), node, keys)

    def text(self, key: str, default: Any = REQUIRED) -> str:
        if self.has(key):
            return self._scalar(self._entries[key][1], key)
        if default is REQUIRED:
            raise self.error("is required", key)
        return default

    def texts(self, key: str) -> list[str]:
        """Return a list, which may also be written as one value or as `a, b`."""
        if not self.has(key):
            return []
        node = self._entries[key][1]
        if isinstance(node, yaml.SequenceNode):
            return [self._scalar(item, key) for item in node.value]
        return [word.strip() for word in self.text(key).split(",") if word.strip()]

    def name(self, value: str, key: str) -> str:
        """Return value, found at key, if it is fit to be a name."""
        if not NAME.fullmatch(value):
            rule = "up to 63 ASCII letters, digits and _.-, starting with a letter or digit"
            raise self.error(f"{value[:80]!r} is not a name; use {rule}", key)
        return value

    def choice(self, key: str, choices: Collection[str], default: Any = REQUIRED) -> str:
        value = self.text(key, default)
        if self.has(key) and value.lower() not in choices:
            raise self.error(f"{value[:80]!r} is not one of {', '.join(choices)}", key)
        return value.lower() if self.has(key) else value

    def number(
        self, key: str, default: Any = REQUIRED, minimum: float = 0, maximum: float = LARGEST
    ) -> float:
        if not self.has(key) and default is not REQUIRED:
            return default
        written = self.text(key)
        if not NUMBER.fullmatch(written):
            hint = "write it like 1234.5, with no unit: the key's name gives the unit"
            raise self.error(f"{written[:80]!r} is not a plain number; {hint}", key)
        if not minimum <= (value := float(written)) <= maximum:
            bound = f"below {minimum:g}" if value < minimum else f"above {maximum:g}"
            raise self.error(f"{written[:80]} is {bound}", key)
        return value

    def integer(
        self, key: str, default: Any = REQUIRED, minimum: float = 0, maximum: float = LARGEST
    ) -> int:
        value = self.number(key, default, minimum, maximum)
        if not self.has(key):
            return default
        if value != math.floor(value):
            raise self.error(f"{value:g} is not a whole number", key)
        return int(value)

    def _scalar(self, node: yaml.Node, key: str) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._error_at(node, key, "must be a single value; put text with {} in quotes")
        if node.tag not in PLAIN_TAGS and node.tag not in (TAG + "null", TAG + "value"):
            raise self._error_at(node, key, f"the tag {node.tag!r} is not allowed")
        return str(node.value).strip()

    def _flatten(self, node: yaml.Node, done: dict[int, Entries]) -> Entries:
        """Apply `<<` merges. Each mapping is visited once, however often it is aliased."""
        if not isinstance(node, yaml.MappingNode) or node.tag not in PLAIN_TAGS:
            raise self._error_at(node, "", "must be a mapping of `key: value` lines")
        if id(node) not in done:
            merged: Entries = {}
            own: Entries = {}
            for key, value in node.value:
                if key.tag == TAG + "merge":
                    for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                        merged = self._flatten(source, done) | merged
                elif (name := self._scalar(key, "")) in own:
                    first = own[name][0].start_mark.line + 1
                    raise self._error_at(key, name, f"is already on line {first}")
                else:
                    own[name] = key, value
            done[id(node)] = merged | own
        return done[id(node)]

    def _below(self, key: str) -> str:
        shown = key if key.isprintable() and len(key) <= 80 else repr(key[:80])
        return ".".join(filter(None, [self._place, shown]))

    def _error_at(self, node: yaml.Node, key: str, problem: str) -> KdqnError:
        where = [str(self._path), f"line {node.start_mark.line + 1}", self._below(key)]
        return KdqnError(f"{', '.join(filter(None, where))}: {problem}")
