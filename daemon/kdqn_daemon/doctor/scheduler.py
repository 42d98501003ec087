"""Checks that need only nova.conf."""

from collections.abc import Iterator, Mapping

from oslo_config import cfg

from kdqn_daemon.doctor import nova_config
from kdqn_daemon.doctor.findings import Finding, fault, warning
from kdqn_daemon.doctor.nova_config import STOCK_FILTERS, STOCK_WEIGHERS

FILTER = "KdqnFilter"
OUR_FILTERS = ("nova_kdqn.filters.all_filters", f"nova_kdqn.filters.{FILTER}")
OUR_WEIGHERS = ("nova_kdqn.weighers.all_weighers", "nova_kdqn.weighers.KdqnWeigher")
SOFT_AFFINITY = {
    "nova.scheduler.weights.affinity.ServerGroupSoftAffinityWeigher",
    "nova.scheduler.weights.affinity.ServerGroupSoftAntiAffinityWeigher",
}
HARD_AFFINITY = ["ServerGroupAntiAffinityFilter", "ServerGroupAffinityFilter"]
RANKS = 100  # KdqnWeigher's steps are this much smaller than its multiplier


def _weighers(*names: str) -> str:
    return f"Set [filter_scheduler] weight_classes = {','.join(dict.fromkeys(names))}"


def _filters(*names: str) -> str:
    others = dict.fromkeys(name for name in names if name != FILTER)
    return f"Set [filter_scheduler] enabled_filters = {','.join([*others, FILTER])}"


def weigher_loaded(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    listed = nova.filter_scheduler.weight_classes
    ours = [name for name in listed if "kdqn" in name.lower()]
    fix = _weighers(*(name for name in listed if name not in ours), OUR_WEIGHERS[0])
    if wrong := [name for name in ours if name not in OUR_WEIGHERS]:
        yield fault(f"Nova cannot import {wrong[0]}, so nova-scheduler will not start", fix)
    elif not ours:
        yield fault("KdqnWeigher is not loaded, so the ranking has no effect", fix)
    elif len(ours) > 1 or len(set(listed)) < len(listed):
        yield fault("A weigher is listed twice, so it counts twice", fix)


def filter_loaded(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    available = nova.filter_scheduler.available_filters
    enabled = nova.filter_scheduler.enabled_filters
    lines = (
        "Under [filter_scheduler], write a line for each entry: "
        f"available_filters = {STOCK_FILTERS} and available_filters = {OUR_FILTERS[0]}"
    )
    misspelt = [name for name in available if "kdqn" in name.lower() and name not in OUR_FILTERS]
    if wrong := [name for name in available if "," in name] + misspelt:
        yield fault(f"Nova cannot import {wrong[0]}, so nova-scheduler will not start", lines)
    elif not any(name.startswith("nova.") for name in available):
        yield fault("Setting available_filters has dropped Nova's own filters", lines)
    elif FILTER in enabled and not set(available) & set(OUR_FILTERS):
        yield fault(f"{FILTER} is enabled but not available: nova-scheduler will not start", lines)
    if paths := [name for name in enabled if "." in name]:
        bare = _filters(*(name.rpartition(".")[2] for name in enabled if "nova_kdqn" not in name))
        yield fault(f"enabled_filters takes bare class names, not {paths[0]}", bare)
    elif FILTER not in enabled:
        yield warning(f"{FILTER} is not enabled, so Nova weighs every host", _filters(*enabled))


def filter_last(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    enabled = nova.filter_scheduler.enabled_filters
    if FILTER in enabled[:-1]:
        later = enabled[enabled.index(FILTER) + 1]
        problem = f"{later} runs after {FILTER}, and may refuse all the hosts that it kept"
        yield fault(problem, _filters(*enabled))


def stock_weighers(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    listed = nova.filter_scheduler.weight_classes
    if STOCK_WEIGHERS in listed:
        return
    stock = [name for name in listed if name.startswith("nova.scheduler.weights.")]
    fix = _weighers(STOCK_WEIGHERS, *(name for name in listed if name not in stock))
    if stock:
        yield warning("Only some of Nova's weighers are listed; the others have no say", fix)
    else:
        yield fault("Nova's weighers are dropped: without the daemon, hosts have no order", fix)


def server_groups(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    listed = nova.filter_scheduler.weight_classes
    if STOCK_WEIGHERS not in listed and (absent := sorted(SOFT_AFFINITY - set(listed))):
        problem = "nova-conductor will refuse soft (anti-)affinity, as it looks for these names"
        yield fault(problem, _weighers(*listed, *absent))
    enabled = nova.filter_scheduler.enabled_filters
    if absent := [name for name in HARD_AFFINITY if name not in enabled]:
        problem = "nova-conductor will refuse groups with hard (anti-)affinity"
        yield warning(problem, _filters(*enabled, *absent))


def rival_multipliers(nova: cfg.ConfigOpts) -> dict[str, float]:
    """Return how far each stock weigher can move a host, by its name in aggregate metadata."""
    pulls = {name: abs(nova.filter_scheduler[name]) for name in nova_config.RIVAL_MULTIPLIERS}
    if nova.metrics.weight_setting:
        pulls["metrics_weight_multiplier"] = abs(nova.metrics.weight_multiplier)
    return pulls


def outvoted(nova: cfg.ConfigOpts, pulls: Mapping[str, float], where: str) -> Iterator[Finding]:
    ours, total = nova.kdqn.weight_multiplier, sum(pulls.values())
    if not ours / RANKS > total:
        strongest = max(pulls, key=lambda name: pulls[name])
        yield fault(
            f"{where}Nova's weighers add up to {total:g}, which outvotes the {ours / RANKS:g} "
            "between one ranked host and the next",
            f"Lower {strongest}, or raise [kdqn] weight_multiplier above {total * RANKS:g}",
        )


def multipliers(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    options, ours = nova.filter_scheduler, nova.kdqn.weight_multiplier
    yield from outvoted(nova, rival_multipliers(nova), "")
    for name in nova_config.SENIOR_MULTIPLIERS:
        if 0 < options[name] <= ours:
            yield warning(
                f"[kdqn] weight_multiplier outvotes {name}",
                f"Raise [filter_scheduler] {name} well above {ours}, or lower ours",
            )
    if options.host_subset_size > 1:
        yield fault(
            f"Nova draws at random from the first {options.host_subset_size} hosts, so the daemon "
            "counts pending servers on the wrong ones",
            "Set [filter_scheduler] host_subset_size = 1; the daemon spreads a burst itself",
        )
