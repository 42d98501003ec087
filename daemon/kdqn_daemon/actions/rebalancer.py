"""What an operator can ask of the daemon's rebalancer."""

import time
from typing import NamedTuple

from oslo_config import cfg

from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.rebalancing import limits
from kdqn_daemon.store import moves, values
from kdqn_daemon.store.database import Database
from kdqn_daemon.words import utc

STALE_SECONDS = 1200  # one plan may take most of this
HISTORY_FIELDS = moves.SHOWN


class RebalancerStatus(NamedTuple):
    mode: str
    state: str
    moves_in_24_hours: int
    moves_per_day: int
    open: int
    servers_set_aside: int
    hosts_set_aside: str  # their names
    reason: str

    @property
    def needs_attention(self) -> bool:
        return self.state in ("stopped", "blind", "stale")


def status(conf: cfg.ConfigOpts) -> RebalancerStatus:
    now = time.time()
    with Database(conf).reading() as connection:
        switches, last = moves.switches(connection), values.get(connection, moves.STATUS)
        records, under_way = moves.remembered(connection, now), moves.under_way(connection)
    if switches.stopped:
        state, reason = "stopped", f"{switches.stopped}. kdqn rebalance resume starts it again"
    elif switches.paused:
        state, reason = "paused", "by an operator"
    elif conf.rebalancing.mode == "off":
        state, reason = "off", "[rebalancing] mode is off"
    elif not last or last["state"] in ("stopped", "paused"):
        state, reason = "new", "no daemon has planned since it was turned on or resumed"
    elif now - last["time"] > STALE_SECONDS:
        state, reason = "stale", f"no daemon has looked since {utc(last['time'])}"
    else:
        state, reason = last["state"], last["reason"]
    restraints = limits.restraints(records, options.limits(conf), now)
    names = {each.move.destination: each.destination_name for each in records}
    names |= {each.move.source: each.source_name for each in records}
    counts = restraints.spent, conf.rebalancing.moves_per_day, len(under_way)
    servers = sum("set aside" in why for why in restraints.resting.values())
    hosts = ", ".join(sorted(names[host] for host in restraints.set_aside))
    return RebalancerStatus(conf.rebalancing.mode, state, *counts, servers, hosts, reason)


def history(conf: cfg.ConfigOpts, server: str | None, limit: int) -> list[moves.Stored]:
    with Database(conf).reading() as connection:
        return moves.latest(connection, limit, server)


def pause(conf: cfg.ConfigOpts) -> None:
    with Database(conf).writing() as connection:
        moves.set_switches(connection, paused=True)
        moves.cancel_waiting(connection, "an operator paused the rebalancer", time.time())


def resume(conf: cfg.ConfigOpts) -> None:
    with Database(conf).writing() as connection:
        now = time.time()
        moves.set_switches(connection, paused=False, stopped="", resumed=now, counted=now)
