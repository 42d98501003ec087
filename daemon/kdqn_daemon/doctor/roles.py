"""Which weighers the ranking replaces at a site, and whether it can outvote them."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kdqn_daemon.doctor import lines, nova_config
from kdqn_daemon.doctor.findings import Finding, fault, note, skipped, warning
from kdqn_daemon.doctor.site import Site
from nova_kdqn import weigher_roles
from nova_kdqn.weigher_roles import Role

RANKS = 100  # KdqnWeigher's steps are this much smaller than its multiplier

Aggregate = Mapping[str, Any]


def _weighers(site: Site) -> list[str]:
    """Return each class's path, or else the entry as it is written."""
    paths = []
    for entry in site.lines.weight_classes:
        if entry in site.loaded.weighers:
            paths += site.loaded.weighers[entry].classes
        elif entry == nova_config.STOCK_WEIGHERS:
            paths += [weigher_roles.NOVA_PACKAGE + name for name in weigher_roles.STOCK]
        else:
            paths.append(entry)
    return sorted(paths, key=lines.class_name)


def _multipliers(site: Site, path: str, aggregates: Sequence[Aggregate]) -> list[float]:
    """Return nova.conf's multiplier, then the aggregates'. It is empty if none is known."""
    if (stock := weigher_roles.stock(path)) is None:
        entries = site.loaded.weighers.values()
        return [each.multipliers[path] for each in entries if path in each.multipliers]
    values = [nova_config.multiplier(site.nova, stock)]
    for aggregate in aggregates:
        if aggregate["hosts"] and stock.option in aggregate["metadata"]:
            with contextlib.suppress(ValueError):  # Nova then uses nova.conf
                values.append(float(aggregate["metadata"][stock.option]))
    return values


def _role(site: Site, path: str, aggregates: Sequence[Aggregate]) -> Role:
    replaced = site.nova.kdqn.replaced_weighers
    return weigher_roles.role(path, replaced, _multipliers(site, path, aggregates))


def listing(site: Site, aggregates: Sequence[Aggregate]) -> Iterator[Finding]:
    roles = {lines.class_name(path): _role(site, path, aggregates) for path in _weighers(site)}
    for role, fact, choice in [
        (Role.REPLACED, "The ranking replaces {}", ""),
        (Role.HONOURED, "The ranking honours {}", ""),
        (Role.OUTVOTED, "The ranking outvotes {}, unless you raise the multiplier", ""),
        (
            Role.OPERATOR,
            "The last word stays with {}. The ranking only breaks ties, so a weigher that scores "
            "every host differently leaves it no say",
            "If a weigher only packs or spreads, add its class name to [kdqn] replaced_weighers",
        ),
    ]:
        if names := [name for name in roles if roles[name] is role]:
            yield note(fact.format(", ".join(names)), choice)
    if not site.loaded.error:
        for name in site.nova.kdqn.replaced_weighers:
            if name not in roles:
                problem = f"[kdqn] replaced_weighers names {name}, but Nova loads no such weigher"
                yield warning(problem, "Give the class name alone, with no module")


def _pulls(
    site: Site, aggregates: Sequence[Aggregate], within: Sequence[Aggregate]
) -> dict[str, float]:
    """Return how far each weigher that the ranking must outvote can move a host."""
    pulls = {}
    for path in _weighers(site):
        stock = weigher_roles.stock(path)
        if stock is nova_config.METRICS and not site.nova.metrics.weight_setting:
            continue
        values = _multipliers(site, path, within)
        if values and _role(site, path, aggregates) in (Role.REPLACED, Role.OUTVOTED):
            name = stock.option if stock else f"the multiplier of {lines.class_name(path)}"
            # Nova accepts NaN, and it spoils the order.
            pulls[name] = math.inf if math.isnan(values[-1]) else abs(values[-1])
    return pulls


def _outvoted(site: Site, pulls: Mapping[str, float], where: str) -> Iterator[Finding]:
    step, total = site.nova.kdqn.weight_multiplier / RANKS, sum(pulls.values())
    if pulls and not step > total:
        yield fault(
            f"{where}the replaced weighers add up to {total:g}, which outvotes the {step:g} "
            "between one ranked host and the next",
            f"Lower {max(pulls, key=lambda name: pulls[name])}, or raise [kdqn] weight_multiplier "
            f"above {total * RANKS:g}",
        )


def multipliers(site: Site, aggregates: Sequence[Aggregate]) -> Iterator[Finding]:
    options, ours = site.nova.filter_scheduler, site.nova.kdqn.weight_multiplier
    yield from _outvoted(site, _pulls(site, aggregates, within=[]), "In nova.conf, ")
    for weigher in map(
        weigher_roles.STOCK.__getitem__, ["BuildFailureWeigher", "CrossCellWeigher"]
    ):
        if 0 < options[weigher.option] <= ours:
            yield warning(
                f"[kdqn] weight_multiplier outvotes {weigher.option}",
                f"Raise [filter_scheduler] {weigher.option} well above {ours}, or lower ours",
            )
    if options.host_subset_size > 1:
        yield fault(
            f"Nova draws at random from the first {options.host_subset_size} hosts, so the daemon "
            "counts pending servers on the wrong ones",
            "Set [filter_scheduler] host_subset_size = 1; the daemon spreads a burst itself",
        )


def aggregate_multipliers(site: Site, aggregates: Sequence[Aggregate] | None) -> Iterator[Finding]:
    if aggregates is None:
        yield skipped("The aggregates could not be read", "Configure [cloud] for the daemon")
        return
    usual = _pulls(site, aggregates, within=[])
    for aggregate in aggregates:
        if (pulls := _pulls(site, aggregates, within=[aggregate])) != usual:
            yield from _outvoted(site, pulls, f"In aggregate {aggregate['name']!r}, ")
