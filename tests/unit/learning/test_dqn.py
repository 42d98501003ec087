import numpy as np
import pytest
import torch

from kdqn_daemon.learning import dqn, episodes, experience, rewards
from kdqn_daemon.learning.compiled import kernel
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement import inputs
from kdqn_daemon.placement.expected import Expected
from kdqn_daemon.placement.features import CONTEXT, ROW
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import AUTO_GOALS, STRATEGY_GOALS, Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import workload
from kdqn_daemon.simulation.cases import Case


def tensors(model):
    return {name: torch.tensor(array) for name, array in model.weights.items()}


def test_torch_and_numpy_predict_the_same():
    random, model, goal = np.random.default_rng(0), Model.load(), AUTO_GOALS["starved"]
    inputs = random.normal(size=(len(FEATURES), 6)).astype(np.float32)
    context = random.normal(size=len(CONTEXT)).astype(np.float32)
    shared = torch.tensor([[*context.tolist(), *goal, 1.0]])
    trained = dqn.predict(tensors(model), torch.tensor(inputs.T)[None], shared)[0].numpy()
    assert trained == pytest.approx(model.predict(inputs, context, goal, np.arange(6)), abs=1e-3)


def test_a_target_adds_the_value_of_the_best_next_host_that_fits():
    random, weights, goal = np.random.default_rng(0), tensors(Model.load()), Goal(0.3, energy=0.7)
    following = torch.tensor(random.normal(size=(1, 4, len(FEATURES))), dtype=torch.float32)
    shared = torch.tensor([[*[0.1] * len(CONTEXT), *goal, 1.0]])
    values = dqn.predict(weights, following, shared)[0, ..., -1].numpy()
    best, second = np.argsort(-values @ goal)[:2]
    fits = torch.ones(1, 3, 4, dtype=torch.bool)
    fits[0, 1, best] = fits[0, 2] = False
    batch = None, None, torch.ones(1, 3, 5, 3), following, shared, fits
    wanted = dqn.targets(weights, batch, 0.5)[0].numpy()
    later = np.array([values[best], values[second], [rewards.REJECTION] * 5])
    assert wanted[..., -1] == pytest.approx(1 + 0.5 * later, abs=1e-5)
    assert (wanted[..., :-1] == 1).all()


def test_exploration_changes_the_hosts_and_loses_no_vm():
    episode = episodes.prepare(workload.generate(1, hosts=12, days=0.5, load=0.3))
    model, goal, count = Model.load(), STRATEGY_GOALS["energy"], len(episode.start)
    draws = np.random.default_rng(0).random(count)
    greedy = kernel.run(episode, model, goal)
    exploring = kernel.run(episode, model, goal, kernel.Watch(draws, np.zeros(0, int)))
    assert (greedy.placed != exploring.placed).mean() > 0.5
    assert exploring.metrics.kwh > greedy.metrics.kwh
    for transition in experience.play(episode, model, goal, 0.5, 20, np.random.default_rng(0)):
        assert all(np.isfinite(part).all() for part in transition)


def test_the_dqn_alone_learns_to_save_energy_and_to_balance():
    seen, unseen = (
        episodes.prepare(workload.generate(n, hosts=12, days=1.5, load=0.6)) for n in (1, 2)
    )
    settings = Settings(rounds=12, samples=30, updates=8)
    model = dqn.fit(Model.untrained(0), Pool([seen]), np.random.default_rng(0), settings)
    packed, even = (
        kernel.run(unseen, model, STRATEGY_GOALS[s]).metrics for s in ("energy", "load")
    )
    assert packed.kwh < 0.95 * even.kwh
    assert even.imbalance < 0.7 * packed.imbalance


@pytest.mark.parametrize("overcommit", [1, 4])
def test_a_project_on_one_host_is_a_burden_where_it_could_starve_itself(overcommit):
    case = workload.generate(1, hosts=2, days=0.2, overcommit=overcommit)
    episode = episodes.prepare(Case(workload.fleet_of(case.fleet[:1], 2), case.trace))
    table = episode.table[:, :2].copy()
    table[ROW.cpu_used] = table[ROW.project_cpu, 0] = table[ROW.cores, 0]
    usual = Expected(episode.mix_needs[0, :1], episode.mix_demand[0, :1], 1)
    pool = inputs.survey(table, episode.sections, 0.1, usual)
    together, mixed = rewards.burdens(table, 0.1 * table[ROW.cpu_used], pool).T
    assert (together[0] > mixed[0]) == (overcommit > 1)
    assert (together[1:] == mixed[1:]).all()


def test_packing_is_no_burden_on_performance_until_a_host_nears_its_cores():
    case = workload.generate(1, hosts=4, days=0.2, overcommit=4)
    episode = episodes.prepare(Case(workload.fleet_of(case.fleet[:1], 4), case.trace))
    table = episode.table[:, :4].copy()
    table[ROW.cpu_used] = 2 * table[ROW.cores]
    usual = Expected(episode.mix_needs[0, :1], episode.mix_demand[0, :1], 1)
    pool = inputs.survey(table, episode.sections, 0.1, usual)
    idle, half, near, over = rewards.burdens(table, table[ROW.cores] * [0, 0.5, 0.9, 1.3], pool)[0]
    assert idle == half < near < over
    assert over - near > near - half
