"""Train NNS by SARSA, as published."""

import collections
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from kdqn_daemon.workflows import nns
from kdqn_daemon.workflows.kernels.types import Problem, Singles


@dataclasses.dataclass(frozen=True)
class Settings:
    batch: int = 128
    episodes_per_update: int = 10
    # The rest is our choice.
    discount: float = 0.9
    learning_rate: float = 1e-3
    memory: int = 10_000  # steps
    least_exploration: float = 0.05  # reached from 1, half-way through


class Step(NamedTuple):
    state: Singles
    action: int
    reward: float
    next_state: Singles
    next_action: int
    goes_on: bool


def train(
    draw: Callable[[np.random.Generator], Problem],
    nodes: int,
    episodes: int,
    seed: int,
    settings: Settings = Settings(),
) -> Iterator[tuple[int, nns.Layers]]:
    """Yield (episodes so far, layers) before the first update and after each one."""
    torch.set_num_threads(1)
    rng = np.random.default_rng(seed)
    layers = [
        (rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32), np.zeros(shape[1], np.float32))
        for shape in nns.layer_shapes(nodes)
    ]
    # These share memory with layers, so the next episode sees each update.
    parameters = [torch.from_numpy(array).requires_grad_() for layer in layers for array in layer]
    optimizer = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
    memory: collections.deque[Step] = collections.deque(maxlen=settings.memory)
    yield 0, layers
    for episode in range(1, episodes + 1):
        exploration = max(1 - 2 * episode / episodes, settings.least_exploration)
        memory.extend(_play(draw(rng), layers, exploration, rng))
        if episode % settings.episodes_per_update == 0 or episode == episodes:
            batch = [memory[i] for i in rng.integers(len(memory), size=settings.batch)]
            optimizer.zero_grad()
            _loss(parameters, batch, settings.discount).backward()
            optimizer.step()
            yield episode, layers


def _play(
    problem: Problem, layers: nns.Layers, exploration: float, rng: np.random.Generator
) -> Iterator[Step]:
    episode = nns.Episode(problem)

    def decide() -> tuple[Singles, int]:
        state, allowed = episode.observe()
        if rng.random() < exploration:
            return state, int(rng.integers(allowed.sum()))
        return state, nns.best_action(layers, state, allowed)

    state, action = decide()
    while not episode.done:
        reward = episode.step(action)
        following = (state, action) if episode.done else decide()
        yield Step(state, action, reward, *following, not episode.done)
        state, action = following


def _value(
    parameters: list[torch.Tensor], states: torch.Tensor, actions: torch.Tensor
) -> torch.Tensor:
    values = torch.addmm(parameters[1], states, parameters[0])
    for matrix, bias in zip(parameters[2::2], parameters[3::2], strict=True):
        values = torch.addmm(bias, values.relu(), matrix)
    return values.gather(1, actions[:, None])[:, 0]


def _loss(parameters: list[torch.Tensor], batch: list[Step], discount: float) -> torch.Tensor:
    state, action, reward, next_state, next_action, goes_on = (
        torch.from_numpy(np.array(column)) for column in zip(*batch, strict=True)
    )
    with torch.no_grad():  # SARSA: the value of the action that was taken next, not of the best
        target = reward.float() + discount * goes_on * _value(parameters, next_state, next_action)
    return torch.nn.functional.mse_loss(_value(parameters, state, action), target)
