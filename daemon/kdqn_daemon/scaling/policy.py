"""What an operator may say about how a group is sized."""

from dataclasses import dataclass

FORECASTERS = ("auto", "seasonal", "trend", "grey", "reactive")
PLANNERS = ("target", "step")
MAX_BOOT_MINUTES = 60


@dataclass(frozen=True)
class Policy:
    min_size: int = 1
    max_size: int = 1000
    boot_minutes: int = 5  # from asking for a member until it serves
    scale_in_minutes: int = 5  # how long a high forecast holds off a scale-in
    unserved_percent: float = 0.5  # the share of demand that may find no capacity
    forecaster: str = "auto"
    planner: str = "target"
    # The step planner multiplies the size when the forecast per member passes a threshold.
    step_above: float = 0.8
    step_below: float = 0.5
    step_out: float = 1.3
    step_in: float = 0.9

    @property
    def lead(self) -> int:
        """Minutes from a measurement until a member asked for because of it can serve."""
        return self.boot_minutes + 1

    def clamp(self, size: float) -> int:
        return int(min(max(size, self.min_size), self.max_size))
