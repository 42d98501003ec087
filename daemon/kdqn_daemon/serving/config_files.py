"""What the daemon's configuration files say, with the keys that oslo.config would skip."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keystoneauth1 import exceptions, loading
from oslo_config import cfg

from kdqn_daemon.errors import KdqnError

Key = tuple[str, str]  # a section, and an option in it

# oslo.messaging registers these only in the worker, and only once it connects.
_LIBRARY_SECTION = "oslo_"
_LIBRARY_KEYS = ("rpc_", "executor_", "conn_pool_", "transport_url", "control_exchange")


class Contents(NamedTuple):
    text: str  # all the files, in the order in which they count
    values: dict[Key, list[str]]
    unknown: set[Key]
    other_arguments: list[str]  # the command line, without the files


def read(argv: Sequence[str], conf: cfg.ConfigOpts) -> Contents:
    """conf has parsed argv already. Raises KdqnError."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--config-file", "--config-dir", action="append", dest="paths", default=[])
    arguments, others = parser.parse_known_args(argv)
    paths = [Path(path).expanduser() for path in arguments.paths]
    if not any(map(Path.is_dir, paths)):
        paths[:0] = map(Path, conf.default_config_dirs)
    if all(map(Path.is_dir, paths)):
        paths[:0] = map(Path, conf.default_config_files)
    files = [file for p in paths for file in (sorted(p.glob("*.conf")) if p.is_dir() else [p])]
    sections: dict[str, dict[str, list[str]]] = {}
    try:
        for file in files:
            cfg.ConfigParser(str(file), sections).parse()
        text = "\n".join(file.read_text() for file in files)
    except (OSError, ValueError, cfg.ParseError) as error:
        raise KdqnError(f"Cannot read the configuration: {error}") from error
    values = {
        (section if section == "DEFAULT" else section.lower(), key): given
        for section, keys in sections.items()
        for key, given in keys.items()
    }
    login = _login_options(conf)
    unknown = {key for key in values if not _is_known(conf, login, *key)}
    return Contents(text, values, unknown, others)


def _login_options(conf: cfg.ConfigOpts) -> set[str]:
    try:
        found = loading.get_auth_plugin_conf_options(conf.cloud.auth_type or "password")
    except exceptions.NoMatchingPlugin as error:
        raise KdqnError(f"Wrong option [cloud] auth_type: {error}") from error
    names = [option.name for option in found]
    names += [old.name or "" for option in found for old in option.deprecated_opts]
    return {name.replace("-", "_") for name in names}


def _is_known(conf: cfg.ConfigOpts, login: set[str], section: str, key: str) -> bool:
    if section == "DEFAULT":
        return key.startswith(_LIBRARY_KEYS) or (key in conf and not _is_section(conf, key))
    if section.startswith(_LIBRARY_SECTION) or section == conf.cloud.auth_section:
        return True
    return _is_section(conf, section) and (
        key in conf[section] or (section == "cloud" and key in login)
    )


def _is_section(conf: cfg.ConfigOpts, name: str) -> bool:
    return name in conf and isinstance(conf[name], cfg.ConfigOpts.GroupAttr)
