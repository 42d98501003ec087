"""One pass of the network: score the shortlisted pairs, place one, and repeat."""

import math
from typing import NamedTuple

import numpy as np

from kdqn_daemon.workflows.kernels import backlog, features, lookahead, timeline
from kdqn_daemon.workflows.kernels.features import NODES, PAIRS, TASKS, Shortlist
from kdqn_daemon.workflows.kernels.jit import compiled, compiled_with_blas
from kdqn_daemon.workflows.kernels.lookahead import FEATURES, Sketch
from kdqn_daemon.workflows.kernels.types import (
    ANY_NODE,
    Floats,
    Ints,
    Problem,
    Singles,
    TaskPlan,
    Weights,
    blank_plan,
)

WORK_PER_PAIR = 60  # describing and scoring a pair, in the units of place_all
WORK_PER_PASS = 10_000  # setting up, in Python


class Record(NamedTuple):
    """What the network saw and did at each step, for training."""

    seen: Singles  # [step, pair, feature]; or one step long, and overwritten
    pairs: Ints
    chosen: Ints
    chance: Floats  # of the likeliest pair


class Layers(NamedTuple):
    """Room for the network's activations, a row for each pair."""

    first: Singles
    second: Singles
    scores: Singles


def blank_layers(weights: Weights) -> Layers:
    shapes = (PAIRS, len(weights.first_bias)), (PAIRS, len(weights.second_bias)), (PAIRS,)
    return Layers(*(np.empty(shape, np.float32) for shape in shapes))


def blank_record(problem: Problem, *, keep_features: bool) -> Record:
    steps = len(problem.runtime)
    seen = np.zeros((steps if keep_features else 1, PAIRS, FEATURES), np.float32)
    return Record(seen, np.zeros(steps, np.int64), np.zeros(steps, np.int64), np.zeros(steps))


def roll_out(
    problem: Problem,
    weights: Weights,
    temperature: float = 0.0,
    rng: np.random.Generator | None = None,
    record: Record | None = None,
) -> tuple[TaskPlan, int]:
    """Return a plan and the work done. Without rng, each step takes the best-scored pair."""
    plan = blank_plan(problem)
    tasks, shape = len(problem.runtime), (TASKS, NODES + 1)
    work = _roll_out(
        problem,
        weights,
        blank_layers(weights),
        temperature if rng else 0.0,
        rng.random(tasks) if rng else np.zeros(tasks),
        plan,
        record or blank_record(problem, keep_features=False),
        Shortlist(np.zeros(shape, np.int64), np.zeros(shape, np.int64), *np.zeros((2, *shape))),
        problem.release.copy(),
        np.diff(problem.first_parent),
        np.empty(tasks, np.int64),
        np.empty(backlog.WINDOW, np.int64),
        lookahead.blank_sketch(),
        *timeline.room_for_gaps(problem),
    )
    return plan, work + WORK_PER_PASS


@compiled_with_blas
def _layer(inputs: Singles, matrix: Singles, bias: Singles, out: Singles) -> None:
    np.dot(inputs, matrix, out)
    for row in range(len(out)):
        for unit in range(len(bias)):
            out[row, unit] = max(out[row, unit] + bias[unit], np.float32(0))


@compiled_with_blas
def score(weights: Weights, pairs: Singles, layers: Layers) -> None:
    """Fill layers.scores."""
    count = len(pairs)
    first, second, scores = layers.first[:count], layers.second[:count], layers.scores[:count]
    _layer(pairs, weights.first, weights.first_bias, first)
    _layer(first, weights.second, weights.second_bias, second)
    np.dot(second, weights.output, scores)


@compiled
def _draw(scores: Singles, temperature: float, luck: float) -> tuple[int, float]:
    """Sample from the softmax, overwriting scores. Also returns the best pair's chance."""
    best = 0
    for pair in range(len(scores)):
        if scores[pair] > scores[best]:
            best = pair
    if temperature == 0:
        return best, 1.0
    top, total = scores[best], 0.0
    for pair in range(len(scores)):
        scores[pair] = math.exp((scores[pair] - top) / temperature)
        total += scores[pair]
    luck *= total
    for pair in range(len(scores)):
        luck -= scores[pair]
        if luck < 0:
            return pair, 1 / total
    return best, 1 / total


@compiled
def _enqueue(queue: Ints, head: int, end: int, task: int) -> None:
    while end > head and queue[end - 1] > task:
        queue[end] = queue[end - 1]
        end -= 1
    queue[end] = task


@compiled
def _roll_out(
    problem: Problem,
    weights: Weights,
    layers: Layers,
    temperature: float,
    luck: Floats,
    plan: TaskPlan,
    record: Record,
    short: Shortlist,
    arrival: Floats,
    waits_for: Ints,
    queue: Ints,
    window: Ints,
    sketch: Sketch,
    gaps: Floats,
    counts: Ints,
) -> int:
    """At each step, queue[step:queued] are the ready tasks, highest rank first."""
    shortest = timeline.clear(problem, gaps, counts)
    choices = min(len(counts), NODES)
    queued, work, total = 0, 0, features.TINY
    for task in range(len(queue)):
        total += problem.runtime[task]
        if waits_for[task] == 0:
            queue[queued] = task
            queued += 1
    left = total
    for step in range(len(queue)):
        tasks = queue[step : min(queued, step + TASKS)]
        seen = record.seen[step % len(record.seen)][: len(tasks) * choices]
        work += features.fill_shortlist(problem, tasks, arrival, gaps, counts, short)
        features.describe(
            problem, tasks, short, arrival, gaps, counts, queued - step, left, left / total, seen
        )
        size = backlog.describe(problem, tasks, short, waits_for, gaps, counts, left, window, seen)
        work += lookahead.describe(
            problem, tasks, short, arrival, gaps, counts, window[:size], sketch, seen
        )
        score(weights, seen, layers)
        pair, record.chance[step] = _draw(layers.scores[: len(seen)], temperature, luck[step])
        record.pairs[step], record.chosen[step] = len(seen), pair
        work += WORK_PER_PAIR * (len(seen) + 4)

        slot, choice = pair // choices, pair % choices
        task, node = tasks[slot], short.node[slot, choice]
        start, end = short.start[slot, choice], short.end[slot, choice]
        timeline.occupy(gaps, counts, node, short.gap[slot, choice], start, end, shortest)
        plan.order[step], plan.node[task], plan.start[task], plan.end[task] = task, node, start, end
        plan.pin[task] = node if choice else ANY_NODE
        left, waits_for[task] = max(left - problem.runtime[task], 0.0), backlog.PLACED
        for at in range(step + slot, step, -1):
            queue[at] = queue[at - 1]
        for edge in range(problem.first_child[task], problem.first_child[task + 1]):
            child = problem.child[edge]
            for target in range(len(counts)):
                there = end + problem.child_bytes[edge] / problem.link[node, target]
                arrival[child, target] = max(arrival[child, target], there)
            work += len(counts)
            waits_for[child] -= 1
            if waits_for[child] == 0:
                _enqueue(queue, step + 1, queued, child)
                queued += 1
    return work
