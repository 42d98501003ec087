"""What the operator allows."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Limits:
    rejected_percent: float = 0.1  # of the requested vCPUs, which sleeping hosts may cost
    wake_seconds: float = 600  # from the decision until a host takes servers
    spare_hosts: int = 1  # empty and awake, in each zone
    cycles_per_day: int = 4  # of each host
    hold_seconds: float = 3600  # freed room, and a host that has woken, stay awake for so long
    least_history_seconds: float = 86400
