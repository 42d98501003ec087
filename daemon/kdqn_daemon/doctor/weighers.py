"""Checks of weight_classes."""

from collections.abc import Iterator

from kdqn_daemon.doctor import lines
from kdqn_daemon.doctor.findings import Finding, fault, warning
from kdqn_daemon.doctor.loading import STOPS
from kdqn_daemon.doctor.nova_config import STOCK_WEIGHERS
from kdqn_daemon.doctor.site import Site


def ours_loaded(site: Site) -> Iterator[Finding]:
    listed, fix = site.nova.filter_scheduler.weight_classes, str(site.lines)
    ours = [path for path in listed if lines.is_ours(path)]
    if wrong := [path for path in ours if path not in lines.OUR_WEIGHERS]:
        yield fault(f"Nova cannot import {wrong[0]}, {STOPS}", fix)
    elif not ours:
        yield fault("KdqnWeigher is not loaded, so the ranking has no effect", fix)
    elif len(ours) > 1 or len(set(listed)) < len(listed):
        yield fault("A weigher is listed twice, so it counts twice", fix)
    elif listed[-1] not in ours:
        yield warning(f"{listed[-1]} comes after KdqnWeigher, which is correct but slow", fix)


def stock_listed(site: Site) -> Iterator[Finding]:
    listed = site.nova.filter_scheduler.weight_classes
    if all(map(lines.is_ours, listed)):
        problem = "Nova's weighers are dropped: without the daemon, hosts have no order"
        yield fault(problem, str(site.lines))
    elif STOCK_WEIGHERS not in listed:
        yield warning(
            "Only some weighers are listed, and Nova's others have no say",
            f"If that is not meant, list {STOCK_WEIGHERS} in place of single ones of Nova's",
        )


def soft_affinity(site: Site) -> Iterator[Finding]:
    listed = site.nova.filter_scheduler.weight_classes
    if STOCK_WEIGHERS not in listed and not set(lines.SOFT_AFFINITY) <= set(listed):
        problem = "nova-conductor will refuse soft (anti-)affinity, as its weighers are not listed"
        yield fault(problem, str(site.lines))
