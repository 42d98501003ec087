"""The daemon's options. Each module here has OPTIONS, a mapping of group name to options."""

import importlib
import pkgutil
from collections.abc import Sequence

from oslo_config import cfg

from kdqn_daemon.errors import KdqnError


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [
        group
        for module in pkgutil.iter_modules(__path__)
        for group in importlib.import_module(f"{__name__}.{module.name}").OPTIONS.items()
    ]


def load(argv: Sequence[str], conf: cfg.ConfigOpts | None = None) -> cfg.ConfigOpts:
    """Parse --config-file and the like. Raises KdqnError that names a wrong option."""
    conf = cfg.ConfigOpts() if conf is None else conf
    for group, options in list_opts():
        conf.register_opts(options, group=None if group == "DEFAULT" else group)
    try:
        conf(list(argv), project="kdqn", prog="kdqn-daemon")
    except (cfg.Error, UnicodeDecodeError, OSError) as error:
        raise KdqnError(f"Cannot read the configuration: {error}") from error
    check(conf)
    return conf


def check(conf: cfg.ConfigOpts) -> None:
    """Read every option, since oslo.config converts a value only when it is first used."""
    for group, options in list_opts():
        section = conf if group == "DEFAULT" else conf[group]
        for option in options:
            try:
                section[option.dest]
            except (cfg.Error, ValueError) as error:
                raise KdqnError(f"Wrong option [{group}] {option.dest}: {error}") from error
