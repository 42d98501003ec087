"""Everything that training can be told. Counts are for an effort of 1."""

import dataclasses
from collections.abc import Iterable

from kdqn_daemon import progress


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    effort: float = 1.0  # scales the episodes, the rounds and the steps, and so the time
    generated: int = 0  # made-up clouds to learn from as well
    threads: int = 2  # the result does not depend on it
    show_progress: bool = False
    variations: int = 48  # episodes drawn from the case

    # The DQN. A round plays one episode under a random goal.
    rounds: int = 110
    epsilon: float = 0.3  # the share of random choices in the first round
    epsilon_decay: float = 0.95
    samples: int = 60  # decisions remembered from each round
    memory: int = 20_000
    batch: int = 150
    updates: int = 16  # in each round
    target_every: int = 10  # rounds between copies to the target network
    discount: float = 0.7  # for each arrival
    learning_rate: float = 0.006

    # Tuning on whole replays. A step tries some pairs of opposite nudges under one strategy.
    steps: int = 280
    pairs: int = 8
    noise: float = 0.05  # for each weight, as a share of the head's norm
    size_noise: float = 0.3  # for the log of a whole head's size
    most_growth: float = 4  # of a head's size
    damping: float = 0.02  # bounds the noise of inputs that differ little between hosts
    least_gain: float = 0.1  # a strategy whose nudges matter less than this takes shorter steps
    pull: float = 0.015  # back toward the start, or weights that matter little would drift
    step_size: float = 0.6  # in units of the noise; it falls to a fifth by the end
    wariness: float = 0.3  # scales the steps of capacity, whose loss is mostly luck

    # Tuning a trained model for one cloud
    adapting_steps: int = 153
    auto_steps: int = 115
    adapting_noise: float = 0.12  # near a good model, smaller nudges are lost in a replay's luck
    # One cloud says little about inputs that seldom differ. auto saves more with the usual damping.
    adapting_damping: float = 0.2

    def scaled(self, count: int, least: int = 1) -> int:
        return count and max(round(count * self.effort), least)

    def track(self, label: str, count: int) -> Iterable[int]:
        return progress.track(range(count), label, show=self.show_progress)
