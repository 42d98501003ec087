"""The daemon's options, and the one way in which the daemon and every command read them.

Each public module here has OPTIONS, a mapping of group name to options.
"""

import argparse
import importlib
import os
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.conf import _libraries, _lines, _slips
from kdqn_daemon.conf._lines import Key
from kdqn_daemon.errors import KdqnError

Groups = list[tuple[str, list[cfg.Opt]]]
PROJECT, PROGRAM = "kdqn", "kdqn-daemon"


class Contents(NamedTuple):
    """What the files set, and the command line without them."""

    values: dict[Key, list[str]]
    other_arguments: list[str]

    def text(self) -> str:
        return _lines.render(self.values.items())


def list_opts() -> Groups:
    return [
        group
        for module in pkgutil.iter_modules(__path__)
        if not module.name.startswith("_")
        for group in importlib.import_module(f"{__name__}.{module.name}").OPTIONS.items()
    ]


def load(argv: Sequence[str], *, search: bool = True) -> cfg.ConfigOpts:
    """Parse --config-file and the like. Raises KdqnError that names a wrong option.

    Without search, the usual places such as /etc/kdqn are not looked in.
    """
    return parse(read(argv, search=search))


def read(argv: Sequence[str], *, search: bool = True) -> Contents:
    """Raises KdqnError that names the line of a slip."""
    files, other_arguments = _files(argv, search)
    known = {(group, each.dest): each for group, listed in list_opts() for each in listed}
    known |= _libraries.options("oslo_log._options")
    known["cloud", "auth_plugin"] = known["cloud", "auth_type"]  # keystoneauth's older name
    names = {name for _, name in known}
    try:
        settings = [each for file in files for each in _lines.read(file, names)]
    except KdqnError as error:
        raise KdqnError(f"Cannot read the configuration: {error}") from error.__cause__
    auth_type, login = _libraries.login(settings)
    if not auth_type and (unused := [each for each in settings if each.key in login]):
        raise unused[0].refusal("has no effect without auth_type")
    known |= login | _libraries.of_api(settings)
    if any(each.key not in known for each in settings):  # it is slow to import
        known |= _libraries.options("oslo_messaging.opts")
    return Contents(_slips.values(settings, known), other_arguments)


def parse(contents: Contents) -> cfg.ConfigOpts:
    """Raises KdqnError that names a wrong value."""
    conf = cfg.ConfigOpts()
    log.register_options(conf)
    # A file in memory, since it holds passwords.
    with open(os.memfd_create("kdqn.conf"), "w") as file:
        print(contents.text(), file=file, flush=True)
        argv = [f"--config-file=/proc/self/fd/{file.fileno()}", *contents.other_arguments]
        parse_plainly(argv, list_opts(), conf, PROJECT)
    _libraries.check_login(conf)
    if conf.placement.goal:
        from kdqn_daemon.placement import goals

        try:
            goals.parse(conf.placement.goal)
        except KdqnError as error:
            raise KdqnError(f"Wrong option [placement] goal: {error}") from error
    return conf


def parse_plainly(
    argv: Sequence[str], groups: Groups, conf: cfg.ConfigOpts, project: str
) -> cfg.ConfigOpts:
    """Read files as any OpenStack service does, and check the values of these options."""
    for group, options in groups:
        conf.register_opts(options, group=None if group == "DEFAULT" else group)
    try:
        conf(list(argv), project=project, prog=f"{project}-daemon", default_config_dirs=[])
    except (cfg.Error, UnicodeError, OSError) as error:
        raise KdqnError(f"Cannot read the configuration: {error}") from error
    _slips.check_types(conf, {(group, o.dest): o for group, options in groups for o in options})
    return conf


def _files(argv: Sequence[str], search: bool) -> tuple[list[Path], list[str]]:
    """Return the files in oslo.config's order, and the other arguments."""
    parser = argparse.ArgumentParser(PROGRAM, add_help=False)
    parser.add_argument("--config-file", "--config-dir", action="append", dest="paths", default=[])
    arguments, others = parser.parse_known_args(argv)
    paths = [Path(path).expanduser() for path in arguments.paths]
    if search and not any(map(os.path.isdir, paths)):
        paths[:0] = map(Path, cfg.find_config_dirs(PROJECT, PROGRAM))
    if search and all(map(os.path.isdir, paths)):
        paths[:0] = map(Path, cfg.find_config_files(PROJECT, PROGRAM))
    return [file for path in paths for file in _files_in(path)], others


def _files_in(path: Path) -> list[Path]:
    if not os.path.isdir(path):
        return [path]
    try:  # a glob would take a folder that may not be read for an empty one
        return sorted(file for file in path.iterdir() if file.match("[!.]*.conf"))
    except OSError as error:
        raise KdqnError(f"Cannot read the configuration: {path}: {error.strerror}") from error
