"""Tunes the inputs that count only where a cloud has devices or NUMA nodes.

Few episodes have those, so among all the nudges of tuning.py their effect is lost in the luck of
the others. Here each input is moved alone, and judged on those episodes alone.
"""

import concurrent.futures
from collections.abc import Callable, Sequence

from kdqn_daemon.learning import climbing
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import Model

HEAD = OBJECTIVES.index("utilisation"), -1
STRIDE = 0.5
FEWEST_EPISODES = 10
INPUTS: dict[tuple[str, ...], Callable[[Episode], bool]] = {
    ("stranding", "stranded", "free_devices", "devices_taken"): lambda each: each.devices > 0,
    ("roomiest_node",): lambda each: each.sections.scopes > each.sections.numa_nodes,
}


def tune(model: Model, episodes: Sequence[Episode], workers: concurrent.futures.Executor) -> Model:
    for names, has_them in INPUTS.items():
        chosen = [each for each in episodes if each.is_tight and has_them(each)]
        if len(chosen) >= FEWEST_EPISODES:
            places = [(*HEAD, FEATURES.index(name)) for name in names]
            model = climbing.climb(model, "heads", places, STRIDE, "capacity", chosen, workers)
    return model
