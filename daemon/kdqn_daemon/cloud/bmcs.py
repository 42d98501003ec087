"""The hosts that may sleep, each with its BMC. No address and no secret leaves this module."""

import contextlib
import contextvars
import logging
import os
import re
import stat
from collections.abc import Iterator
from typing import Any

from oslo_config import cfg
from stevedore import extension

from kdqn_daemon.cloud import bmc
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import documents, text
from kdqn_daemon.files.documents import Mapping, Text

MOST_WATTS = 1e5
SHAPE = (
    "Under defaults, and under each name in hosts, it takes address, username, password, system, "
    "cafile, driver and options. Put each password in quotes."
)
_is_private = contextvars.ContextVar("is_private", default=False)
for _logger in ("urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry"):
    logging.getLogger(_logger).addFilter(lambda _: not _is_private.get())


class BmcError(KdqnError):
    pass


class _Entry(documents.Section):
    driver: Text = "redfish"
    address: Text = ""
    username: Text = ""
    password: Text = ""
    system: Text = ""
    cafile: Text = ""
    options: Mapping[Text] = {}  # noqa: RUF012


class _File(documents.Top):
    defaults: _Entry | None = None
    hosts: Mapping[_Entry] = {}  # noqa: RUF012


@contextlib.contextmanager
def _guarded(subject: str) -> Iterator[None]:
    token = _is_private.set(True)
    try:
        yield
    except Exception as error:
        why = error if isinstance(error, bmc.Fault) else type(error).__name__
        raise BmcError(f"{subject}: {why}") from None
    finally:
        _is_private.reset(token)


class Bmc:
    """A driver, whose every fault is a BmcError."""

    def __init__(self, host: str, driver: bmc.Driver) -> None:
        self._subject, self._driver = f"The BMC of {host}", driver

    def power(self) -> bmc.Power:
        with _guarded(self._subject):
            return self._driver.power()

    def power_on(self) -> None:
        with _guarded(self._subject):
            self._driver.power_on()

    def shut_down(self) -> None:
        with _guarded(self._subject):
            self._driver.shut_down()

    def watts(self) -> float | None:
        """A BMC with no meter may say 0."""
        with contextlib.suppress(BmcError), _guarded(self._subject):
            watts = float(self._driver.watts() or 0)
            return watts if 0 < watts < MOST_WATTS else None
        return None


class File:
    """It is read again when it changes."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._path, self._timeout = conf.power.bmc_file, conf.power.bmc_timeout
        self._body: str | None = None
        self._bmcs: dict[str, Bmc] = {}

    def __call__(self) -> dict[str, Bmc]:
        """Return them by the host's name. Raises KdqnError."""
        if not self._path:
            raise KdqnError("No host may sleep until [power] bmc_file lists it")
        body = text.read_text(self._path, documents.MAX_BYTES)
        if os.stat(self._path).st_mode & (stat.S_IRWXO | stat.S_IWGRP):
            raise KdqnError(f"{self._path} holds passwords, but is open to others; chmod 640 it")
        if body != self._body:
            self._bmcs, self._body = self._parse(body), body
        return self._bmcs

    def _parse(self, body: str) -> dict[str, Bmc]:
        try:
            listed = documents.Document(body, "").check(_File)
        except KdqnError as error:  # its words may quote a password
            line = re.search(r"line \d+", str(error))
            where = f"{self._path}, {line[0]}" if line else self._path
            raise KdqnError(f"{where}: cannot be understood. {SHAPE}") from None
        drivers: Any = extension.ExtensionManager(bmc.NAMESPACE)
        found = {}
        for host, entry in listed.hosts.items():
            settings = (listed.defaults.stated() if listed.defaults else {}) | entry.stated()
            with _guarded(f"{self._path}, host {host}"):
                if (name := settings.pop("driver", entry.driver)) not in drivers:
                    raise bmc.Fault(f"its driver is not one of {', '.join(drivers.names())}")
                found[host] = Bmc(
                    host, drivers[name].plugin(bmc.Settings(**settings), self._timeout)
                )
        return found
