"""The loops that every plan runs many times. numba compiles them at their first use."""

import functools
from pathlib import Path

import numpy as np

from kdqn_daemon import compiling
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows

_CACHE = compiling.cache_folder(Path(__file__).parent, [Path(__file__)])
_compiled = functools.partial(compiling.cached, folder=_CACHE)


@_compiled
def free_slots(free: Amounts, needs: Amounts, allowed: Mask, rounding: float) -> Amounts:
    """free goes by class and host, needs by flavor and class, and allowed by flavor and host."""
    counts = np.empty(allowed.shape)
    for flavor in range(len(needs)):
        for host in range(free.shape[1]):
            counts[flavor, host] = np.inf if allowed[flavor, host] else 0.0
        for name in range(needs.shape[1]):
            per = 1 / needs[flavor, name]
            for host in range(free.shape[1] if needs[flavor, name] else 0):
                times = np.floor(max(free[name, host], 0.0) * per + rounding)
                counts[flavor, host] = min(counts[flavor, host], times)
    return counts


@_compiled
def sum_by_host(series: Amounts, rows: Rows, hosts: int) -> Amounts:
    """Add each series to its row, unless that is below 0. A gap counts as the series' mean."""
    sums = np.zeros((hosts, series.shape[1]))
    for server, row in enumerate(rows):
        total, known = 0.0, 0
        for value in series[server]:
            if not np.isnan(value):
                total, known = total + value, known + 1
        for sample in range(series.shape[1] * (row >= 0)):
            value = series[server, sample]
            sums[row, sample] += total / max(known, 1) if np.isnan(value) else value
    return sums


@_compiled
def first_fit(
    leaving: Rows,  # the servers, by host
    home: Rows,  # this and kind go by server
    kind: Rows,
    members: Rows,
    fellows: Rows,  # where each server's group begins and ends in members
    needs: Amounts,  # this and allowed go by kind
    allowed: Mask,
    free: Amounts,
    hosts: Rows,  # by area, and then from the roomiest
    ends: Rows,  # where each host's area begins and ends in those
    is_safe: Mask,
) -> None:
    """Clear is_safe for each host whose servers first-fit cannot all place elsewhere."""
    at, first = home.copy(), 0
    for place in range(len(leaving)):
        server, lost = leaving[place], home[leaving[place]]
        for rank in range(ends[0, lost], ends[1, lost] * is_safe[lost]):
            host = hosts[rank]
            fits = host != lost and allowed[kind[server], host]
            for name in range(len(free) * fits):
                need = needs[kind[server], name]
                fits &= need == 0 or free[name, host] >= need
            for member in range(fellows[0, server], fellows[1, server] * fits):
                fits &= at[members[member]] != host
            if fits:
                at[server] = host
                for name in range(len(free)):
                    free[name, host] -= needs[kind[server], name]
                break
        is_safe[lost] &= at[server] != lost
        if place + 1 == len(leaving) or home[leaving[place + 1]] != lost:
            for moved in leaving[first : place + 1]:
                for name in range(len(free) * (at[moved] != lost)):
                    free[name, at[moved]] += needs[kind[moved], name]
                at[moved] = lost
            first = place + 1
