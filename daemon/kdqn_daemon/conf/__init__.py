"""The daemon's options. Each module here has OPTIONS, a mapping of group name to options."""

import importlib
import pkgutil
from collections.abc import Sequence
from typing import Any

from oslo_config import cfg

from kdqn_daemon.errors import KdqnError

Groups = list[tuple[str, list[cfg.Opt]]]


def list_opts() -> Groups:
    return [
        group
        for module in pkgutil.iter_modules(__path__)
        for group in importlib.import_module(f"{__name__}.{module.name}").OPTIONS.items()
    ]


def load(
    argv: Sequence[str], conf: cfg.ConfigOpts | None = None, **defaults: Any
) -> cfg.ConfigOpts:
    """Parse --config-file and the like. Raises KdqnError that names a wrong option."""
    return parse(argv, list_opts(), cfg.ConfigOpts() if conf is None else conf, "kdqn", **defaults)


def parse(
    argv: Sequence[str], groups: Groups, conf: cfg.ConfigOpts, project: str, **defaults: Any
) -> cfg.ConfigOpts:
    for group, options in groups:
        conf.register_opts(options, group=None if group == "DEFAULT" else group)
    try:
        conf(list(argv), project=project, prog=f"{project}-daemon", **defaults)
    except (cfg.Error, UnicodeDecodeError, OSError) as error:
        raise KdqnError(f"Cannot read the configuration: {error}") from error
    _check(conf, groups)
    return conf


def _check(conf: cfg.ConfigOpts, groups: Groups) -> None:
    """Read every option, since oslo.config converts a value only when it is first used."""
    for group, options in groups:
        section = conf if group == "DEFAULT" else conf[group]
        for option in options:
            try:
                section[option.dest]
            except (cfg.Error, ValueError) as error:
                raise KdqnError(f"Wrong option [{group}] {option.dest}: {error}") from error
