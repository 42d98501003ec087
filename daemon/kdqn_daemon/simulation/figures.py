"""A run's figures as they are shown to an operator. One that cannot be known is None."""

from collections.abc import Iterator

from kdqn_daemon.simulation import metrics
from kdqn_daemon.simulation.cases import REJECTED, TICK_SECONDS, Case
from kdqn_daemon.simulation.metrics import Sample
from kdqn_daemon.simulation.replay import Outcome
from kdqn_daemon.words import counted

HOURS_A_TICK = TICK_SECONDS / 3600
FEWEST_HOURS, FEWEST_REQUESTS = 1, 20  # to compare two policies
NO_REQUESTS = "no VM starts after the takeover"
NO_TICKS = "the history, which ends with the last VM's start, is too short to measure"
NO_HOSTS = "too many VMs ran on hosts that are not in the fleet"
NO_WATTS = "no host has both idle_watts and peak_watts"
NO_PRICES = "no host has a price_per_hour"
NO_USAGE = "there is no CPU usage, and some hosts have more vCPUs in use than cores"

Figures = dict[str, float | None]


def unknown(case: Case, outcome: Outcome) -> dict[str, str]:
    """Return why, for each figure that is unknown."""
    reasons = {}
    if case.usage is None and outcome.metrics.starved_pct:
        # Busy vCPUs would then saturate full hosts, and packing would seem to save energy.
        reasons["powered_kwh"] = NO_USAGE
    if all(None in (host.idle_watts, host.peak_watts) for host in case.fleet):
        reasons |= dict.fromkeys(["kwh", "powered_kwh"], NO_WATTS)
    if all(host.price_per_hour is None for host in case.fleet):
        reasons["cost"] = NO_PRICES
    if not outcome.samples:
        sampled = [*metrics.Metrics._fields[1:], "powered_kwh", "empty_hosts"]
        reasons |= dict.fromkeys(sampled, NO_HOSTS if _hours(case) > FEWEST_HOURS else NO_TICKS)
    if not requests(case):
        reasons |= dict.fromkeys(["rejected_pct", "rejected_vms"], NO_REQUESTS)
    return reasons


def of_replay(case: Case, outcome: Outcome) -> Figures:
    """Return the metrics, in which a takeover has every host powered."""
    reasons = unknown(case, outcome)
    figures = zip(outcome.metrics._fields, outcome.metrics.rounded(), strict=True)
    return {name: None if name in reasons else value for name, value in figures}


def to_compare(case: Case, outcome: Outcome) -> Figures:
    """Here kwh and cost always count an empty host as off, and powered_kwh never does."""
    total = metrics.total(outcome.samples)
    watts, price = powered_watts(case, total), total.price
    if case.takeover is not None:
        price -= total.empty_price
    is_counted = case.trace.start >= (case.takeover or 0)
    figures = of_replay(case, outcome) | {
        "kwh": round(float(watts - total.empty_watts) * HOURS_A_TICK / 1000, 2),
        "cost": round(float(price) * HOURS_A_TICK, 2),
        "powered_kwh": round(float(watts) * HOURS_A_TICK / 1000, 2),
        "rejected_vms": int((is_counted & (outcome.placed == REJECTED)).sum()),
        "empty_hosts": round(float(total.empty_hosts / max(total.ticks, 1)), 1),
    }
    return figures | dict.fromkeys(unknown(case, outcome))


def powered_watts(case: Case, sample: Sample) -> float:
    return sample.watts + (sample.empty_watts if case.takeover is None else 0)


def requests(case: Case) -> int:
    return int((case.trace.start >= (case.takeover or 0)).sum())


def _hours(case: Case) -> float:
    start = case.trace.start
    return max(start[-1] - max(start[0], case.takeover or 0), 0) / 3600


def too_short(case: Case) -> str | None:
    """Say why a difference between two policies would mean nothing."""
    if requests(case) >= FEWEST_REQUESTS and _hours(case) >= FEWEST_HOURS:
        return None
    return (
        f"the history is too short: {counted(requests(case), 'request')} in {_hours(case):.1f} "
        f"hours, where a comparison needs {FEWEST_REQUESTS} in {FEWEST_HOURS} hour or more"
    )


def remarks(reasons: dict[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        names = [name for name in reasons if reasons[name] == reason]
        yield f"{', '.join(names)} {'are' if names[1:] else 'is'} unknown: {reason}."


def assumptions(case: Case) -> Iterator[str]:
    """Yield what the figures of any run on this case take for granted."""
    if case.takeover is None and (case.trace.host != "").any():
        yield "Every VM is placed afresh. To start from the trace's hosts, give --takeover."
    elif case.takeover is None:
        yield "The trace does not say where VMs ran, so every one is placed afresh."
    if case.usage is None:
        yield "There is no CPU usage, so every vCPU counts as fully busy."
    lacking = {
        "watts": sum(None in (host.idle_watts, host.peak_watts) for host in case.fleet),
        "price": sum(host.price_per_hour is None for host in case.fleet),
    }
    for name, count in lacking.items():
        if 0 < count < len(case.fleet):
            yield f"{count} of {len(case.fleet)} hosts have no {name}, and are given the mean."
