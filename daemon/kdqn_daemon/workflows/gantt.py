"""A schedule as a Gantt chart."""

import collections
import contextlib
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text
from kdqn_daemon.workflows.planner import Outcome
from kdqn_daemon.workflows.schedule import Slot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")
COLOURS = ("#9ecae1", "#fdbe85", "#a1d99b", "#cbc9e2", "#fcae91", "#f3e28a", "#99d8c9", "#f4b6d2")
STARTED = "#d0d0d0"
LETTERS_ACROSS = 165  # how many of a label's letters would span the chart
MOST_NAMED_NODES = 64
# Names are the user's: no TeX in them, and in an SVG they stay text.
STYLE = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}


def check_format(path: Path | str) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise KdqnError(f"{path}: a chart's name must end in {', '.join(FORMATS)}")


@contextlib.contextmanager
def _figure(path: Path | str, rows: int, charts: int) -> Iterator["Figure"]:
    # matplotlib takes most of a second to load, and most plans want no chart.
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(12, charts * (1.6 + min(0.45 * rows, 14))), layout="constrained")
        yield figure
        with text.replacing(path) as scratch:
            figure.savefig(scratch, dpi=120, format=Path(path).suffix[1:].lower())


def draw(path: Path | str, outcome: Outcome, nodes: Sequence[str], now: float = 0.0) -> None:
    """A row for each node and a colour for each workflow; what started before now is grey."""
    rows = list(dict.fromkeys([*nodes, *(slot.node for slot in outcome.slots)]))
    with _figure(path, len(rows), 1) as figure:
        axes = figure.subplots()
        _chart(axes, "", outcome.slots, rows, now, max(outcome.makespan, outcome.heft))
        marks = [("lower bound", outcome.lower_bound, ":"), ("HEFT", outcome.heft, "--")]
        for name, time, style in marks + [("now", now, "-")] * bool(now):
            axes.axvline(time, color="black", ls=style, lw=1, label=f"{name}: {time:,.1f} s")
        figure.legend(loc="outside lower right", ncols=3, frameon=False)


def draw_run(path: Path | str, planned: list[Slot], ran: list[Slot]) -> None:
    """The first plan above what really happened, on one scale."""
    rows = sorted({slot.node for slot in planned + ran}) or [""]
    longest = max((slot.end for slot in planned + ran), default=0)
    with _figure(path, len(rows), 2) as figure:
        above, below = figure.subplots(2)
        _chart(above, "TaskPlan: ", planned, rows, 0, longest)
        _chart(below, "Run: ", ran, rows, 0, longest)


def _chart(
    axes: "Axes", title: str, slots: list[Slot], rows: list[str], now: float, longest: float
) -> None:
    span, makespan = longest * 1.02 or 1.0, max((slot.end for slot in slots), default=0)
    _bars(axes, slots, rows, now, span)
    named = range(0, len(rows), -(-len(rows) // MOST_NAMED_NODES))
    axes.set_yticks(named, [_printable(rows[row])[:40] for row in named])
    axes.set(xlim=(0, span), ylim=(len(rows) - 0.5, -0.5), xlabel="seconds")
    axes.set_title(f"{title}{len(slots):,} tasks in {makespan:,.1f} s", loc="left")


def _bars(axes: "Axes", slots: list[Slot], rows: list[str], now: float, span: float) -> None:
    workflows: dict[str, int] = {}
    by_node = collections.defaultdict(list)
    for slot in slots:
        workflow = workflows.setdefault(slot.task.rpartition("/")[0], len(workflows))
        colour = STARTED if slot.start < now else COLOURS[workflow % len(COLOURS)]
        by_node[slot.node].append((slot, colour))
    for row, node in enumerate(rows):
        axes.broken_barh(
            [(slot.start, slot.end - slot.start) for slot, _ in by_node[node]],
            (row - 0.4, 0.8),
            facecolors=[colour for _, colour in by_node[node]],
            edgecolor="#555555",
            linewidth=0.4 if len(by_node[node]) < 200 else 0,
        )
        for (task, _, start, end), _colour in by_node[node]:
            if len(rows) <= MOST_NAMED_NODES and len(task) < LETTERS_ACROSS * (end - start) / span:
                axes.text(
                    (start + end) / 2, row, _printable(task), ha="center", va="center", size=7
                )


def _printable(name: str) -> str:
    return re.sub(r"[\x00-\x1f]", " ", name)
