"""What an operator would get from kdqn in place of stock Nova, with every host powered."""

from typing import NamedTuple

from kdqn_daemon.simulation import figures
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.simulation.replay import Outcome
from kdqn_daemon.words import counted

REALLY = "really happened"
SAME = 0.005  # a smaller change is none
FIGURES = {
    "rejected_pct": ("Rejected vCPUs", "{:.2f}%"),
    "powered_kwh": ("Energy", "{:,.0f} kWh"),
    "starved_pct": ("Starved CPU", "{:.2f}%"),
    "imbalance": ("Imbalance", "{:.3f}"),
}


class Comparison(NamedTuple):
    stock: Outcome
    ours: Outcome
    really: Outcome | None = None


class Gain(NamedTuple):
    title: str
    change: str  # such as "-3%", "same" or "unknown"
    direction: str  # "better", "worse", "same", "unknown", or "unclear" if it is worse for a reason
    detail: str  # both figures, if they are known
    why: str = ""  # it is unknown, or worse


def unknown(case: Case, outcome: Outcome) -> dict[str, str]:
    """Unlike kdqn compare, a report does not pass off fully busy vCPUs as starved ones."""
    reasons = figures.unknown(case, outcome)
    if case.usage is None and outcome.metrics.starved_pct:
        reasons["starved_pct"] = figures.NO_USAGE
    return reasons


def gains(case: Case, comparison: Comparison, strategy: str) -> dict[str, Gain]:
    runs = comparison.stock, comparison.ours
    stock, ours = (figures.to_compare(case, run) for run in runs)
    reasons = unknown(case, runs[0]) | unknown(case, runs[1])
    found = {}
    for name, (title, form) in FIGURES.items():
        before, after = stock[name], ours[name]
        if name in reasons or before is None or after is None:
            found[name] = Gain(title, "unknown", "unknown", "", reasons[name])
            continue
        detail = f"{form.format(after)}, from {form.format(before)}"
        if why := figures.too_short(case):
            found[name] = Gain(title, "unknown", "unknown", detail, why)
        elif abs(after - before) <= SAME * before:
            found[name] = Gain(title, "same", "same", detail)
        else:
            change = f"{after / before - 1:+.0%}" if before else "worse"
            found[name] = Gain(title, change, "better" if after < before else "worse", detail)
    excuses = {
        "imbalance": "packing gives it up on purpose, to keep whole hosts free"
        * (strategy != "load"),
        "powered_kwh": "more VMs run" * (found["rejected_pct"].direction == "better"),
    }
    for name, why in excuses.items():
        if why and found[name].direction == "worse":
            found[name] = found[name]._replace(direction="unclear", why=why)
    return found


def refusals(really: figures.Figures) -> str:
    vms = counted(really["rejected_vms"] or 0, "VM")
    return f"Really, {vms} found no host ({really['rejected_pct']:.2f}%)"


def basis(case: Case) -> str:
    start = "On empty hosts" if case.takeover is None else "From where the VMs really were"
    return f"{start}, with every host powered and no VM moved"


def headline(case: Case, comparison: Comparison, strategy: str) -> list[str]:
    """Return the gains as lines of text."""
    really = comparison.really and figures.to_compare(case, comparison.really)
    lines = [f"{basis(case)}, kdqn {strategy} in place of stock Nova gives:"]
    for name, gain in gains(case, comparison, strategy).items():
        line = f"  {gain.title}: {gain.change}"
        line += f" ({gain.detail})" * (gain.direction != "unknown")
        line += gain.why and f", since {gain.why}"
        if really and name == "rejected_pct" and really[name] is not None:
            line += f". {refusals(really)}"
        lines.append(line)
    return lines
