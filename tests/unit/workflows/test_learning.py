import numpy as np
import pytest
import torch

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows import curriculum, network, nns, nns_training, training
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.kernels import features, lookahead, rollout
from kdqn_daemon.workflows.kernels.types import makespan
from kdqn_daemon.workflows.nodes import MIB, Node
from kdqn_daemon.workflows.problem import pose

NODES = [Node(f"n{i}", speed, 1) for i, speed in enumerate([1, 2, 2, 4])]
FORK = Workflow(["a", "b", "c"], [8, 4, 16], [{}, {0: 2 * MIB}, {0: 10 * MIB}])


def test_training_and_planning_compute_the_same_scores():
    weights = network.load()
    pairs = np.random.default_rng(0).uniform(-1, 1, (features.PAIRS, lookahead.FEATURES))
    pairs, layers = pairs.astype(np.float32), rollout.blank_layers(weights)
    rollout.score(weights, pairs, layers)
    expected = training.scores([torch.tensor(array) for array in weights], torch.tensor(pairs))
    assert layers.scores == pytest.approx(expected.numpy(), abs=1e-3)


def test_the_network_sees_the_same_in_any_unit_of_time():
    def seen(scale):
        nodes = [Node(node.name, node.speed * scale, node.bandwidth * scale) for node in NODES]
        problem = pose(FORK, nodes)
        record = rollout.blank_record(problem, keep_features=True)
        rollout.roll_out(problem, network.load(), record=record)
        return record.seen

    assert seen(1024) == pytest.approx(seen(1), abs=1e-5)


def test_the_network_learns_when_spreading_out_pays():
    def diamond(output):
        return Workflow(list("abcd"), [8] * 4, [{}, {0: 0}, {0: 0}, {1: output, 2: output}])

    # HEFT spreads both out, and waits 100 s for the large outputs of the second.
    problems = curriculum.Curriculum([diamond(0), diamond(100 * MIB)], NODES[1:3])
    run = training.train(problems.draw, 1200, seed=0, settings=training.FOR_FEW_WORKFLOWS)
    lengths = [
        [makespan(network.schedule(problem, weights)) for problem in problems.exam()]
        for _, weights in run
    ]
    assert lengths[0] != [12, 16] == lengths[-1]


def test_nns_has_the_published_state_actions_and_reward():
    assert nns.layer_shapes(4) == [(64, 1024), (1024, 512), (512, 256), (256, 20)]
    episode = nns.Episode(pose(FORK, NODES))
    worst = 28 + 12
    assert episode.step(3) == pytest.approx(worst / 2 * 1 / 3)
    state, allowed = episode.observe()
    assert allowed.tolist() == [True] * 8 + [False] * 12
    whole, free = [worst / 3, 28, 8, 12, 6], [0, 0, 0, 2]
    b, c = [4, 2, 0, 4, 2, 2, 1, 0, 0, 0, 2], [16, 10, 0, 16, 8, 8, 4, 0, 0, 0, 10]
    assert state * worst == pytest.approx([*whole, *free, *b, *c, *[0] * 33])
    assert episode.step(4) == pytest.approx(worst / (2 + 10 + 16) * 2 / 3)


def test_nns_survives_a_first_task_of_no_length():
    episode = nns.Episode(pose(Workflow(["a", "b"], [0, 1], [{}, {0: 0}]), NODES))
    assert episode.step(0) == pytest.approx(0.5 / nns.SHORTEST)


def test_sarsa_learns_to_take_the_fastest_node():
    problem = pose(Workflow(["a", "b"], [4, 4], [{}, {0: 0}]), NODES)
    settings = nns_training.Settings(batch=32, episodes_per_update=2, memory=100)
    *_, (_, layers) = nns_training.train(lambda _: problem, 4, 300, 0, settings)
    assert nns.schedule(problem, layers).node.tolist() == [3, 3]


def test_nns_refuses_another_number_of_nodes():
    with pytest.raises(KdqnError, match="for 4 nodes, not 3"):
        nns.schedule(pose(FORK, NODES[:3]), nns.load())


def test_a_model_of_the_wrong_kind_or_shape_is_refused(tmp_path):
    with pytest.raises(KdqnError, match="holds a published NNS network"):
        network.load(nns.SHIPPED)
    weights = network.load()
    network.save(tmp_path / "model", weights._replace(first=weights.first[1:]), {})
    with pytest.raises(KdqnError, match="do not fit"):
        network.load(tmp_path / "model")
    nns.save(tmp_path / "model", nns.load()[1:], {})
    with pytest.raises(KdqnError, match="do not fit"):
        nns.load(tmp_path / "model")
