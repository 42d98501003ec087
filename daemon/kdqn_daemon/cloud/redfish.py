"""The power driver for Redfish."""

import contextlib
import hashlib
import logging
import ssl
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sushy
from requests import adapters
from sushy import auth, connector, exceptions

from kdqn_daemon.cloud import bmc

# At every level, sushy's log names the BMC's address.
logging.getLogger("sushy").setLevel(logging.CRITICAL + 1)

STATES = {sushy.PowerState.ON: bmc.Power.ON, sushy.PowerState.OFF: bmc.Power.OFF}


class _Pinned(adapters.HTTPAdapter):
    """Trusts one certificate, whatever its names and dates. A BMC's own seldom has right ones."""

    def __init__(self, certificate: bytes) -> None:
        self._digest = hashlib.sha256(certificate).hexdigest()
        super().__init__()

    def build_connection_pool_key_attributes(self, request: Any, *_: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, False)
        return host, pool | {"assert_fingerprint": self._digest}

    def cert_verify(self, *_: Any) -> None:
        """The fingerprint does that."""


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
        self._url, self._address = f"https://{parts.netloc}", (parts.hostname, parts.port or 443)
        self._pinned: bytes | None = None
        path = urllib.parse.urljoin("/redfish/v1/Systems/", settings.system)
        self._path = urllib.parse.urlsplit(path).path if settings.system else None

    def _pin(self) -> bool:
        """Say whether cafile has the very certificate that the BMC shows. It sends no password."""
        with contextlib.suppress(OSError, UnicodeError):
            trusted = "".join(Path(self.settings.cafile).read_text().split())
            shown = ssl.get_server_certificate(self._address, timeout=self.timeout)
            if "".join(shown.split()) in trusted:
                self._pinned = ssl.PEM_cert_to_DER_cert(shown)
                return True
        return False

    def _root(self) -> sushy.Sushy:
        link = connector.Connector(
            self._url,
            verify=self.settings.cafile or True,
            default_request_timeout=self.timeout,
            server_side_retries=1,
            server_side_retries_delay=1,
        )
        if self._pinned:
            link._session.mount("https://", _Pinned(self._pinned))
        # A BMC has few sessions, and a killed daemon would leave its own open.
        login = auth.BasicAuth(self.settings.username, self.settings.password)
        return sushy.Sushy(self._url, auth=login, connector=link)

    @contextlib.contextmanager
    def _system(self) -> Iterator[Any]:
        try:
            try:
                root = self._root()
            except exceptions.ConnectionError as error:
                if not (_is_about_tls(error) and self._pin()):
                    raise
                root = self._root()
            yield root.get_system(self._path)
        except exceptions.AccessError:
            raise bmc.Fault("it refuses the username or the password") from None
        except exceptions.UnknownDefaultError:
            raise bmc.Fault("it has several systems, or none; set system") from None
        except exceptions.HTTPError as error:
            raise bmc.Fault(f"it answers with HTTP status {error.status_code}") from None
        except exceptions.ConnectionError as error:
            is_tls = _is_about_tls(error)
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
                is_own = len(chassis.json.get("Links", {}).get("ComputerSystems", [])) <= 1
                if is_own and (watts := _watts(chassis)):
                    return watts
        return None


def _watts(chassis: Any) -> float | None:
    """Redfish has deprecated Power for EnvironmentMetrics, which sushy does not know."""
    if path := chassis.json.get("EnvironmentMetrics", {}).get("@odata.id"):
        with contextlib.suppress(exceptions.HTTPError):
            if watts := (chassis._conn.get(path).json().get("PowerWatts") or {}).get("Reading"):
                return watts
    controls = chassis.power.json.get("PowerControl", []) if "Power" in chassis.json else []
    return next((each.get("PowerConsumedWatts") for each in controls), None)


def _is_about_tls(error: Exception) -> bool:
    return any(word in str(error).lower() for word in ("certificate", "fingerprint"))
