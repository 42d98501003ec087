"""The multi-objective DQN: goal-conditioned and dueling, with a replay memory and a target network.

Q(state, host) = reward + discount x Q(next state, the host that is best there under the goal).
Q has a value for each objective. The shorter horizons are plain forecasts of the reward.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator

from kdqn_daemon.learning import experience, rewards
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.experience import Transition
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.goals import OBJECTIVES, Goal
from kdqn_daemon.placement.model import HIDDEN, Model

Weights = dict[str, torch.Tensor]
GOAL = slice(-len(OBJECTIVES) - 1, -1)  # in Transition.shared


def predict(weights: Weights, inputs: torch.Tensor, shared: torch.Tensor) -> torch.Tensor:
    """Model.predict for a batch. Returns values by decision, host, objective and horizon."""
    hidden = torch.einsum("ouf,bhf->bhou", weights["hidden"], inputs)
    hidden = (
        hidden + torch.einsum("ous,bs->bou", weights["hidden_shared"], shared)[:, None]
    ).relu()
    advantage = torch.einsum("ozf,bhf->bhoz", weights["heads"][..., :-HIDDEN], inputs)
    advantage = advantage + torch.einsum("ozu,bhou->bhoz", weights["heads"][..., -HIDDEN:], hidden)
    pooled = torch.cat([inputs.mean(dim=1), shared], dim=1) @ weights["expectation_hidden"].T
    expectation = torch.einsum("oze,be->boz", weights["expectation_heads"], pooled.relu())
    return expectation[:, None] + advantage - advantage.mean(dim=1, keepdim=True)


def targets(target: Weights, batch: Sequence[torch.Tensor], discount: float) -> torch.Tensor:
    _, _, reward, next_inputs, next_shared, next_fits = batch
    values = predict(target, next_inputs, next_shared)[..., -1]
    scores = torch.einsum("bho,bo->bh", values, next_shared[:, GOAL])
    best = torch.where(next_fits, scores[:, None], -torch.inf).argmax(dim=2)
    later = values.gather(1, best[..., None].expand(-1, -1, len(OBJECTIVES)))
    later = torch.where(next_fits.any(dim=2, keepdim=True), later, rewards.REJECTION)
    return torch.cat([reward[..., :-1], reward[..., -1:] + discount * later[..., None]], dim=3)


def loss(predicted: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Differences between hosts decide, so the luck that they all share counts apart."""
    error = predicted - wanted
    common = error.mean(dim=1, keepdim=True)
    return (error - common).square().mean() + 0.1 * common.square().mean()


def random_goal(random: Generator) -> Goal:
    """Return weights on one, two or three objectives."""
    weights = np.zeros(len(OBJECTIVES))
    chosen = random.choice(len(OBJECTIVES), random.choice([1, 1, 2, 3]), replace=False)
    weights[chosen] = random.dirichlet(np.full(len(chosen), 2.0))
    return Goal(*weights.tolist())


def fit(
    model: Model,
    pool: Pool,
    random: Generator,
    settings: Settings,
    draw_goal: Callable[[Generator], Goal] = random_goal,
) -> Model:
    torch.set_num_threads(1)  # the tensors are small, and one thread is repeatable
    online = {name: torch.tensor(array).requires_grad_() for name, array in model.weights.items()}
    optimiser = torch.optim.Adam(online.values(), lr=settings.learning_rate)
    memory: list[Transition] = []
    rounds = settings.scaled(settings.rounds)

    for number in settings.track("DQN", rounds):
        if number % settings.target_every == 0:
            target = {name: tensor.detach().clone() for name, tensor in online.items()}
        goal, epsilon = draw_goal(random), settings.epsilon * settings.epsilon_decay**number
        (episode,) = pool.draw(goal, 1, random)
        memory += experience.play(episode, model, goal, epsilon, settings.samples, random)
        del memory[: -settings.memory]

        optimiser.param_groups[0]["lr"] = settings.learning_rate * (1 - number / rounds)
        for _ in range(settings.updates if memory else 0):
            picked = [memory[pick] for pick in random.integers(len(memory), size=settings.batch)]
            batch = [torch.from_numpy(np.array(column)) for column in zip(*picked, strict=True)]
            optimiser.zero_grad()
            loss(predict(online, *batch[:2]), targets(target, batch, settings.discount)).backward()
            optimiser.step()
        model = Model({name: tensor.detach().numpy().copy() for name, tensor in online.items()})
    return model
