"""The interface of a power driver. A site adds one under the entry point group NAMESPACE."""

import abc
import dataclasses
import enum
from collections.abc import Mapping

NAMESPACE = "kdqn.power_drivers"


class Power(enum.Enum):
    ON = "on"
    OFF = "off"
    CHANGING = "changing"  # or the BMC does not say


@dataclasses.dataclass(frozen=True, repr=False)
class Settings:
    """One host's entry in [power] bmc_file."""

    address: str = ""
    username: str = ""
    password: str = ""
    system: str = ""
    cafile: str = ""
    options: Mapping[str, str] = dataclasses.field(default_factory=dict)


class Fault(Exception):
    """Its words are shown, so they must hold no address and no secret.

    Of any other exception that a driver raises, only the name of the class is shown.
    """


class Driver(abc.ABC):
    """Making one must not reach the BMC. It may raise Fault, if the settings are wrong."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self.settings, self.timeout = settings, timeout

    @abc.abstractmethod
    def power(self) -> Power: ...

    @abc.abstractmethod
    def power_on(self) -> None:
        """Return once the BMC has accepted it."""

    @abc.abstractmethod
    def shut_down(self) -> None:
        """Ask the operating system to shut down. Never cut the power."""

    def watts(self) -> float | None:
        """Return what the host draws now, if its BMC says."""
        return None
