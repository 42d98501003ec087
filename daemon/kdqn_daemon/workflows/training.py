"""Train the pair-scoring network by policy gradient.

Each problem is scheduled several times. An episode's reward is minus the logarithm of its
makespan, and its baseline is the mean over the same problem, so the gradient favours exactly
the choices that made a schedule shorter. No rule's choices are imitated.
"""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
import torch

from kdqn_daemon.workflows.kernels.features import PAIRS, TINY
from kdqn_daemon.workflows.kernels.lookahead import FEATURES
from kdqn_daemon.workflows.kernels.rollout import blank_record, roll_out
from kdqn_daemon.workflows.kernels.types import Problem, Weights, makespan


@dataclasses.dataclass(frozen=True)
class Settings:
    hidden: int = 48
    problems: int = 8  # in one update
    samples: int = 12  # episodes of each problem
    learning_rate: float = 8e-3  # falls to 0 along a cosine
    entropy_bonus: float = 0.001  # keeps the samples varied
    early_bonus: float = 0.0  # more of the same, falling to 0 by the end
    noise_floor: float = 0.005  # makespans closer than this teach less
    certain: float = 0.98  # a step this sure has next to no gradient, and is left out


# On a handful of workflows, the default settles on the first good schedule that it finds.
FOR_FEW_WORKFLOWS = Settings(problems=2, early_bonus=0.05)


def scores(parameters: list[torch.Tensor], pairs: torch.Tensor) -> torch.Tensor:
    """The same function as kernels.rollout.score, with gradients."""
    first, first_bias, second, second_bias, output = parameters
    hidden = torch.addmm(first_bias, pairs, first).relu_()
    return torch.addmm(second_bias, hidden, second).relu_() @ output


def train(
    draw: Callable[[np.random.Generator], Problem],
    episodes: int,
    seed: int,
    settings: Settings = Settings(),
) -> Iterator[tuple[int, Weights]]:
    """Yield (episodes so far, weights) before the first update and after each one."""
    torch.set_num_threads(1)
    rng = np.random.default_rng(seed)
    weights = _initial_weights(rng, settings.hidden)
    # These share memory with weights, so the compiled rollouts see each update.
    parameters = [torch.from_numpy(array).requires_grad_() for array in weights]
    batch = settings.problems * settings.samples
    updates = -(-episodes // batch)
    optimizer = torch.optim.Adam(parameters, settings.learning_rate)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
    yield 0, weights
    for update in range(1, updates + 1):
        bonus = settings.entropy_bonus + settings.early_bonus * (1 - update / updates)
        optimizer.zero_grad()
        for _ in range(settings.problems):
            _loss(draw(rng), weights, parameters, rng, bonus, settings).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        decay.step()
        yield update * batch, weights


def _initial_weights(rng: np.random.Generator, hidden: int) -> Weights:
    def matrix(*shape: int) -> np.ndarray:
        return rng.normal(0, (2 / shape[0]) ** 0.5, shape).astype(np.float32)

    def bias() -> np.ndarray:
        return np.zeros(hidden, np.float32)

    return Weights(matrix(FEATURES, hidden), bias(), matrix(hidden, hidden), bias(), matrix(hidden))


def _loss(
    problem: Problem,
    weights: Weights,
    parameters: list[torch.Tensor],
    rng: np.random.Generator,
    entropy_bonus: float,
    settings: Settings,
) -> torch.Tensor:
    record = blank_record(problem, keep_features=True)
    rewards, seen, offered, chosen = [], [], [], []
    for _ in range(settings.samples):
        plan, _work = roll_out(problem, weights, 1.0, rng, record)
        rewards.append(-np.log(makespan(plan) + TINY))
        steps = record.chance < settings.certain
        offered.append((np.arange(PAIRS) < record.pairs[:, None]) & steps[:, None])
        seen.append(record.seen[offered[-1]])
        offered[-1] = offered[-1][steps]
        chosen.append(record.chosen[steps])
    advantage = (rewards - np.mean(rewards)) / (np.std(rewards) + settings.noise_floor)
    advantages = torch.from_numpy(np.repeat(advantage, [len(steps) for steps in chosen])).float()

    mask = torch.from_numpy(np.concatenate(offered))
    values = scores(parameters, torch.from_numpy(np.concatenate(seen)))
    logits = torch.full(mask.shape, -1e4).masked_scatter(mask, values)
    # Hopeless pairs would get subnormal gradients, which the processor is very slow at.
    logits = logits.clamp(min=logits.detach().amax(1, keepdim=True) - 20)
    log_chance = logits.log_softmax(1)
    taken = log_chance.gather(1, torch.from_numpy(np.concatenate(chosen))[:, None])[:, 0]
    entropy = -(log_chance.exp() * log_chance).sum()
    gain = advantages @ taken + entropy_bonus * entropy
    return -gain / (settings.samples * settings.problems * len(problem.runtime) ** 0.5)
