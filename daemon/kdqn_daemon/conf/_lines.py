"""The settings in configuration files, each with the line that it stands on.

oslo.config takes any indented line for more of the value above it, even a whole option.
"""

import dataclasses
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text

Key = tuple[str, str]  # a section, and an option in it

MAX_BYTES = 2**20
_HEADING = re.compile(r"\[\s*([A-Za-z][^\]]*?)\s*\]\s*([#;].*)?")
_ASSIGNMENT = re.compile(r"([\w.-]+)\s*[=:]\s*(.*)")
_PLAIN_ASSIGNMENT = re.compile(r"([\w-]+)\s*(=(?![=~])|:\s)")  # not PromQL's == or =~
_QUOTED = re.compile(r"""(["'])(.*)\1""")


@dataclasses.dataclass
class Setting:
    section: str
    name: str
    value: str
    is_quoted: bool
    place: str  # the file and the line
    heading: str  # the place of its section's heading

    @property
    def key(self) -> Key:
        return self.section, self.name

    def refusal(self, why: str) -> KdqnError:
        return KdqnError(f"{self.place}: [{self.section}] {self.name} {why}")


def read(file: Path, names: Container[str]) -> Iterator[Setting]:
    """Yield settings, with one spelling of each name. names are those of all options."""
    section = heading = ""
    last: Setting | None = None
    last_indent = 0
    for number, raw in enumerate(text.read_text(file, MAX_BYTES).split("\n"), 1):
        line, place, indent = raw.strip(), f"{file}, line {number}", len(raw) - len(raw.lstrip())
        if line.startswith(("#", ";")):
            continue
        if last and line and indent > last_indent and _continues(last.value, line, names):
            last.value += f"\n{line}"
            continue
        if last:
            yield last
            last = None
        if found := _HEADING.fullmatch(line):
            section, heading = (
                "DEFAULT" if found[1].upper() == "DEFAULT" else found[1].lower(),
                place,
            )
        elif section and (found := _ASSIGNMENT.fullmatch(line)):
            name, quoted = found[1].lower().replace("-", "_"), _QUOTED.fullmatch(found[2])
            value = quoted[2] if quoted else found[2]
            last, last_indent = Setting(section, name, value, bool(quoted), place, heading), indent
        elif line:  # not shown, since it may be part of a password
            wanted = "NAME = VALUE or a [section]" if section else "a section, such as [DEFAULT]"
            raise KdqnError(f"{place}: expected {wanted}")
    if last:
        yield last


def _continues(value: str, line: str, names: Container[str]) -> bool:
    if _HEADING.fullmatch(line):
        return False
    if not (found := _PLAIN_ASSIGNMENT.match(line)):
        return True
    in_matchers = value.count("{") > value.count("}")
    return in_matchers or (value.endswith(",") and found[1] not in names)


def render(values: Iterable[tuple[Key, list[str]]]) -> str:
    """Return a file that oslo.config and read both take to hold these values."""
    lines = []
    for (section, name), given in values:
        lines.append(f"[{section}]")
        for first, *more in (value.split("\n") for value in given):
            lines += [f'{name} = "{first}"', *(f" {line}" for line in more)]
    return "\n".join(lines) + "\n"
