"""The options that libraries add to kdqn.conf. They register most only when first used."""

import importlib
from collections.abc import Iterable, Sequence

from keystoneauth1 import exceptions, loading
from oslo_config import cfg

from kdqn_daemon.conf import _slips
from kdqn_daemon.conf._lines import Key, Setting
from kdqn_daemon.errors import KdqnError

# oslo.messaging has these, but [notifications] takes their place.
_UNUSED = {"transport_url", "control_exchange"}


def options(library: str) -> dict[Key, cfg.Opt]:
    """library is the module that lists them for oslo-config-generator."""
    return {
        key: option
        for group, listed in importlib.import_module(library).list_opts()
        for key, option in _by_key(getattr(group, "name", group) or "DEFAULT", listed).items()
        if option.dest not in _UNUSED
    }


def of_api(settings: Sequence[Setting]) -> dict[Key, cfg.Opt]:
    """These are slow to import, so that is done only for a file that has their sections."""
    sections, found = {each.section for each in settings}, dict[Key, cfg.Opt]()
    if "keystone_authtoken" in sections:
        found |= options("keystonemiddleware.auth_token") | login(settings, "keystone_authtoken")[1]
    return found | (options("oslo_policy.opts") if "oslo_policy" in sections else {})


def login(settings: Sequence[Setting], group: str = "cloud") -> tuple[str, dict[Key, cfg.Opt]]:
    """Return the auth_type, if any, and its options, or else those of a password."""
    said = {each.key: each.value.split()[0].strip("\"'") for each in settings if each.value.strip()}
    section = said.get((group, "auth_section"), group).lower()
    kind = said.get((section, "auth_type")) or said.get((section, "auth_plugin"), "")
    try:
        listed = loading.get_auth_plugin_conf_options(kind or "password")
    except exceptions.NoMatchingPlugin as error:
        raise KdqnError(f"Wrong option [{section}] auth_type: {error}") from error
    if section != "cloud":
        listed = [*listed, *loading.get_auth_common_conf_options()]
    return kind, _by_key(section, listed)


def check_login(conf: cfg.ConfigOpts) -> None:
    section = conf.cloud.auth_section or "cloud"
    loading.register_auth_conf_options(conf, section)
    if kind := conf[section].auth_type:
        listed = loading.get_auth_plugin_conf_options(kind)
        conf.register_opts(listed, group=section)
        _slips.check_types(conf, {(section, option.dest): option for option in listed})


def _by_key(section: str, listed: Iterable[cfg.Opt]) -> dict[Key, cfg.Opt]:
    found = {}
    for option in listed:
        for old in option.deprecated_opts:
            found[old.group or section, (old.name or option.dest).replace("-", "_")] = option
        found[section, option.dest] = option
    return found
