"""The power driver for Redfish."""

import contextlib
import logging
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sushy
from sushy import auth, exceptions

from kdqn_daemon.cloud import bmc

# At every level, sushy's log names the BMC's address.
logging.getLogger("sushy").propagate = False
logging.getLogger("sushy").addHandler(logging.NullHandler())

STATES = {sushy.PowerState.ON: bmc.Power.ON, sushy.PowerState.OFF: bmc.Power.OFF}


class Redfish(bmc.Driver):
    def __init__(self, settings: bmc.Settings, timeout: float) -> None:
        super().__init__(settings, timeout)
        address = settings.address if "://" in settings.address else f"https://{settings.address}"
        parts = urllib.parse.urlsplit(address)
        if parts.scheme != "https" or not parts.hostname or parts.username:
            raise bmc.Fault("its address must be https://HOST or https://HOST:PORT")
        if not (settings.username and settings.password):
            raise bmc.Fault("it needs a username and a password")
        if settings.cafile and not Path(settings.cafile).exists():
            raise bmc.Fault("its cafile does not exist")
        self._url = f"https://{parts.netloc}"
        path = urllib.parse.urljoin("/redfish/v1/Systems/", settings.system)
        self._path = urllib.parse.urlsplit(path).path if settings.system else None

    @contextlib.contextmanager
    def _system(self) -> Iterator[Any]:
        settings = self.settings
        try:
            root = sushy.Sushy(
                self._url,
                # A BMC has few sessions, and a killed daemon would leave its own open.
                auth=auth.BasicAuth(settings.username, settings.password),
                verify=settings.cafile or True,
                read_timeout=self.timeout,
                server_side_retries=1,
                server_side_retries_delay=1,
            )
            yield root.get_system(self._path)
        except exceptions.AccessError:
            raise bmc.Fault("it refuses the username or the password") from None
        except exceptions.UnknownDefaultError:
            raise bmc.Fault("it has several systems, or none; set system") from None
        except exceptions.HTTPError as error:
            raise bmc.Fault(f"it answers with HTTP status {error.status_code}") from None
        except exceptions.ConnectionError as error:
            is_tls = "certificate" in str(error).lower()
            why = "its certificate cannot be verified; see cafile" if is_tls else "it is silent"
            raise bmc.Fault(why) from None

    def power(self) -> bmc.Power:
        with self._system() as system:
            return STATES.get(system.power_state, bmc.Power.CHANGING)

    def power_on(self) -> None:
        with self._system() as system:
            system.reset_system(sushy.ResetType.ON)

    def shut_down(self) -> None:
        with self._system() as system:
            system.reset_system(sushy.ResetType.GRACEFUL_SHUTDOWN)

    def watts(self) -> float | None:
        with self._system() as system, contextlib.suppress(exceptions.MissingAttributeError):
            for chassis in system.chassis:
                # An enclosure's figure is that of all its blades.
                if len(chassis.json.get("Links", {}).get("ComputerSystems", [])) <= 1:
                    for control in chassis.power.json.get("PowerControl", []):
                        return control.get("PowerConsumedWatts")
        return None
