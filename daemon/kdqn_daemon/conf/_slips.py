"""What oslo.config would pass over in silence: each slip is read as meant, or refused by name."""

import difflib
import re
from collections.abc import Iterable, Mapping

from oslo_config import cfg, types

from kdqn_daemon.conf._lines import Key, Setting
from kdqn_daemon.errors import KdqnError

Options = Mapping[Key, cfg.Opt]

_REMARK = re.compile(r"\s+[#;](\s.*)?$", re.MULTILINE)
_NAME_IN_LIST = re.compile(r"""(["'])([^"']*)\1|[^\s;#=\[\]"'“”]*""")


def values(settings: Iterable[Setting], options: Options) -> dict[Key, list[str]]:
    """Return what counts for each option: one value, unless the option may be repeated."""
    found: dict[Key, list[str]] = {}
    latest: dict[Key, Setting] = {}
    for setting in settings:
        key, option = setting.key, options.get(setting.key)
        if option is None:
            raise setting.refusal(f"is no option{_suggestion(key, options)}")
        value = _value(setting, option)
        if option.multi:
            found.setdefault(key, []).append(value)
            continue
        if key in found:
            _check_repeat(setting, value, latest[key], found[key][0], option)
        found[key], latest[key] = [value], setting
    return found


def _suggestion(key: Key, options: Options) -> str:
    section, name = key
    names = difflib.get_close_matches(name, {each for _, each in options}, 1)
    if not names:
        return ""
    sections = [where for where, each in options if each == names[0]]
    close = difflib.get_close_matches(section, sections, 1) or sections
    return f". Did you mean {' or '.join(f'[{where}] {names[0]}' for where in close)}?"


def _lists_names(option: cfg.Opt) -> bool:
    return type(option.type) is types.List and option.dest != "default_log_levels"


def _value(setting: Setting, option: cfg.Opt) -> str:
    value = setting.value
    if option.dest.endswith("_query"):  # PromQL has lines and comments of its own
        return value
    if not (setting.is_quoted or option.secret):
        value = _REMARK.sub("", value)
        if re.fullmatch(r"""(["']).*\1""", value) and not _lists_names(option):
            value = value[1:-1]
    if _lists_names(option):
        return _names(setting, value)
    if "\n" in value and not isinstance(option.type, types.List | types.Dict):
        raise setting.refusal("takes one line, but an indented line follows it")
    return re.sub(r",?\n", ",", value).lstrip(",") if "\n" in value else value


def _names(setting: Setting, value: str) -> str:
    if setting.is_quoted:
        first, newline, more = value.partition("\n")
        if not re.search("[\"']", first):  # the quotes went round the whole list
            first = '","'.join(name.strip() for name in first.split(","))
        value = f'"{first}"{newline}{more}'.replace("'", '"')
    names = []
    for item in map(str.strip, re.split(r"[,\n]", value)):
        if not (found := _NAME_IN_LIST.fullmatch(item)):
            raise setting.refusal(
                f"has the entry {item!r}. Put commas between names, and quotes round a name "
                "that holds a space"
            )
        names.append(found[2] if found[1] else item)
    return ",".join(filter(None, names))


def _check_repeat(
    setting: Setting, value: str, earlier: Setting, before: str, option: cfg.Opt
) -> None:
    """A later file, or a later block of the same section, overrides an earlier one on purpose."""
    if _lists_names(option):
        if lost := [name for name in before.split(",") if name not in ["", *value.split(",")]]:
            raise setting.refusal(
                f"is set at {earlier.place} too, and would lose {', '.join(lost)}. List all of "
                "the names on one line"
            )
    elif value != before and setting.heading == earlier.heading:
        raise setting.refusal(f"is set at {earlier.place} too. Keep one of the two")


def check_types(conf: cfg.ConfigOpts, options: Options) -> None:
    """Read every option, since oslo.config converts a value only when it is first used."""
    for (group, name), option in options.items():
        try:
            value = (conf if group == "DEFAULT" else conf[group])[name]
        except (cfg.Error, ValueError) as error:
            cause = str(error).rpartition(" is not valid: ")[2]  # after a place that is ours
            if option.secret:
                cause = "it is malformed, or has a $ that is not written twice"
            raise KdqnError(f"Wrong option [{group}] {name}: {cause}") from None
        if value is None and option.default is not None:
            raise KdqnError(f"Wrong option [{group}] {name}: it has no value")
        if value != value:  # NaN passes every bound
            raise KdqnError(f"Wrong option [{group}] {name}: it is not a number")
