"""The multi-objective DQN: replay memory, target network, epsilon-greedy and random goals."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.random import Generator

from kdqn_daemon.learning import curriculum, kernel
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.experience import Experience, Labeller
from kdqn_daemon.placement.features import CONTEXT
from kdqn_daemon.placement.goals import OBJECTIVES, Goal
from kdqn_daemon.placement.model import Model

Weights = dict[str, torch.Tensor]


@dataclasses.dataclass(frozen=True)
class Settings:
    epsilon: float = 1.0  # the share of random choices in the first round
    epsilon_decay: float = 0.95
    samples: int = 150  # decisions remembered from each round
    memory: int = 10_000
    batch: int = 150
    updates: int = 40  # in each round
    target_every: int = 10  # rounds between copies to the target network
    discount: float = 0.7  # for each six hours
    learning_rate: float = 0.004
    fixed_goal: Goal | None = None  # otherwise each round draws one
    # Leave alone every weight that the ranking reads, and fit only the forecasts.
    forecasts_only: bool = False


def predict(weights: Weights, inputs: torch.Tensor, shared: torch.Tensor) -> torch.Tensor:
    """Model.predict for a batch. Returns values by decision, host, objective and horizon."""
    hidden = torch.einsum("ouf,bhf->bhou", weights["hidden"], inputs)
    hidden = (
        hidden + torch.einsum("ous,bs->bou", weights["hidden_shared"], shared)[:, None]
    ).relu()
    seen = torch.cat([inputs[:, :, None].expand(-1, -1, len(OBJECTIVES), -1), hidden], dim=3)
    others = shared[:, None, len(CONTEXT) : -1] * (1 - torch.eye(len(OBJECTIVES)))
    blended = torch.einsum("bop,opi->boi", others, weights["blend"])
    advantage = torch.einsum("ozi,bhoi->bhoz", weights["heads"], seen)
    long_run = advantage[..., -1] + (blended[:, None] * seen).sum(dim=3)
    advantage = torch.cat([advantage[..., :-1], long_run[..., None]], dim=3)
    pooled = (
        torch.cat([inputs.mean(dim=1), shared], dim=1) @ weights["expectation_hidden"].T
    ).relu()
    expectation = torch.einsum("oze,be->boz", weights["expectation_heads"], pooled)
    return expectation[:, None] + advantage - advantage.mean(dim=1, keepdim=True)


def random_goal(random: Generator) -> Goal:
    """Return weights on one, two or three objectives."""
    weights = np.zeros(len(OBJECTIVES))
    chosen = random.choice(len(OBJECTIVES), random.integers(1, 4), replace=False)
    weights[chosen] = random.dirichlet(np.full(len(chosen), 2.0))
    return Goal(*weights.tolist())


def _loss(
    online: Weights, target: Weights, batch: list[Experience], discount: float
) -> torch.Tensor:
    inputs, shared, rewards, survives, later_inputs, later_shared = (
        torch.from_numpy(np.stack(column)) for column in zip(*batch, strict=True)
    )
    # A placed VM stays put, so its value goes on from the same host, and not from the best one.
    later = predict(target, later_inputs, later_shared)[..., -1] * survives[:, None, None]
    long_run = (1 - discount) * rewards[..., -1] + discount * later
    wanted = torch.cat([rewards, long_run[..., None]], dim=3)
    return torch.nn.functional.smooth_l1_loss(predict(online, inputs, shared), wanted)


def fit(
    model: Model,
    episodes: Sequence[Episode],
    rounds: Iterable[int],
    random: Generator,
    settings: Settings,
) -> Model:
    """Each round plays one episode with a goal, remembers some decisions, and learns."""
    torch.set_num_threads(1)  # the tensors are small, and one thread is repeatable
    online = {name: torch.tensor(array) for name, array in model.weights.items()}
    frozen = {"blend", "hidden", "hidden_shared"} if settings.forecasts_only else {"blend"}
    learning = [tensor.requires_grad_() for name, tensor in online.items() if name not in frozen]
    optimiser = torch.optim.Adam(learning, lr=settings.learning_rate)
    memory: collections.deque[Experience] = collections.deque(maxlen=settings.memory)

    for number in rounds:
        if number % settings.target_every == 0:
            target = {name: tensor.detach().clone() for name, tensor in online.items()}
        (episode,) = curriculum.draw(episodes, 1, random)
        goal, count = settings.fixed_goal or random_goal(random), len(episode.start)
        explores = random.random(count) < settings.epsilon * settings.epsilon_decay**number
        run = kernel.run(episode, model.scorer(goal), np.where(explores, random.random(count), -1))
        memory.extend(Labeller(episode, run, goal).sample(settings.samples, random))

        for _ in range(settings.updates if memory else 0):
            batch = [memory[pick] for pick in random.integers(len(memory), size=settings.batch)]
            optimiser.zero_grad()
            _loss(online, target, batch, settings.discount).backward()
            if settings.forecasts_only:
                online["heads"].grad[:, -1] = 0  # type: ignore[index]
            optimiser.step()
        model = Model({name: tensor.detach().numpy().copy() for name, tensor in online.items()})
    return model
