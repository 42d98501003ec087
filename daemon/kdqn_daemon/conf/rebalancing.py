"""Options of the rebalancer."""

import zoneinfo

from oslo_config import cfg, types

from kdqn_daemon.rebalancing import windows
from kdqn_daemon.rebalancing.limits import Limits

USUAL = Limits()


class _Windows(types.List):
    def __call__(self, value: object) -> list[str]:
        listed = [each for each in super().__call__(value) if each]
        for each in listed:
            windows.parse(each)
        return listed


class _TimeZone(types.String):
    def __call__(self, value: object) -> str:
        name = super().__call__(value)
        try:
            windows.time_zone(name)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as Europe/Paris") from None
        return name


OPTIONS = {
    "rebalancing": [
        cfg.StrOpt(
            "mode",
            default="off",
            choices=[
                ("off", "Servers move only by kdqn rebalance apply and kdqn drain."),
                ("record", "The leader also plans, and records what it would move."),
                ("approve", "The leader proposes each plan, and waits for an admin's approval."),
                ("move", "The leader carries out its plans, unless [DEFAULT] mode is shadow."),
            ],
            help="Whether the daemon moves running servers by itself.",
        ),
        cfg.FloatOpt(
            "interval",
            default=300,
            min=0.5,
            help="Seconds between plans, while there is nothing to move.",
        ),
        cfg.FloatOpt(
            "approval_hours",
            default=4,
            min=0.001,
            max=7 * 24,
            help="How long a proposed plan waits. It expires sooner if it no longer holds.",
        ),
        cfg.IntOpt(
            "moves_per_day",
            default=USUAL.moves_per_day,
            min=1,
            max=10_000,
            help="The daemon starts no move once so many were sent in the last 24 hours. Those "
            "of a drain do not count.",
        ),
        cfg.IntOpt(
            "moves_at_once",
            default=USUAL.moves_at_once,
            min=1,
            max=100,
            help="Moves under way in the whole cloud. Only one leaves a host at a time.",
        ),
        cfg.Opt(
            "windows",
            type=_Windows(),
            default=[],
            sample_default="Mon-Fri 22:00-06:00, Sat-Sun 00:00-24:00",
            help="When the daemon may start moves. By default, at any time.",
        ),
        cfg.Opt("time_zone", type=_TimeZone(), default="UTC", help="Time zone of the windows."),
        cfg.FloatOpt(
            "cooldown_hours",
            default=USUAL.cooldown_seconds / 3600,
            min=0,
            max=7 * 24,
            help="How long a server stays after anyone has moved or resized it.",
        ),
        cfg.FloatOpt(
            "least_gain",
            default=USUAL.least_gain,
            min=0,
            max=1e9,
            help="What a move must gain for each GiB that it copies, in hours of one idle core. "
            "Raise it for fewer moves.",
        ),
        cfg.FloatOpt(
            "headroom_percent",
            default=USUAL.headroom_percent,
            min=0,
            max=90,
            help="When hosts are emptied, this share of the vCPUs and memory of those that stay "
            "is kept free. With 0, a move may also take away the room to evacuate a host.",
        ),
        cfg.BoolOpt(
            "cross_zones",
            default=USUAL.cross_zones,
            help="Let a server that asked for no availability zone move to another one.",
        ),
        cfg.ListOpt(
            "excluded_projects",
            types.String(regex=r"^\S+$"),
            default=[],
            help="IDs or names of projects whose servers never move. While one matches no "
            "project, the daemon moves nothing.",
        ),
        cfg.ListOpt(
            "excluded_flavors", default=[], help="Names of flavors whose servers never move."
        ),
        cfg.FloatOpt(
            "set_aside_hours",
            default=USUAL.set_aside_seconds / 3600,
            min=0,
            max=7 * 24,
            help="How long a server, or the host at fault, is left alone after a failed move.",
        ),
        cfg.IntOpt(
            "failures_to_stop",
            default=3,
            min=1,
            help="After so many moves in a row fail, nothing moves until kdqn rebalance resume.",
        ),
        cfg.FloatOpt(
            "abort_seconds",
            min=1,
            help="Abort a move after this long, plus abort_seconds_per_gib. By default Nova's "
            "live_migration_completion_timeout decides, which gives a busy guest time to converge.",
        ),
        cfg.FloatOpt(
            "abort_seconds_per_gib",
            default=30,
            min=0,
            help="With abort_seconds, further time for each GiB of memory and disk that is copied.",
        ),
        cfg.StrOpt(
            "server_load_query",
            help="PromQL for the cores that each server uses or waits for. Without it, a server "
            "is taken to be as busy as the others on its host. Write a dollar sign twice.",
        ),
        cfg.StrOpt(
            "server_load_label",
            help="Label of server_load_query that holds the server's UUID. By default, whichever "
            "does.",
        ),
    ],
}


def limits(conf: cfg.ConfigOpts) -> Limits:
    options = conf.rebalancing
    return Limits(
        options.moves_per_day,
        options.moves_at_once,
        options.cooldown_hours * 3600,
        options.set_aside_hours * 3600,
        options.least_gain,
        options.cross_zones,
        frozenset(options.excluded_projects),
        frozenset(options.excluded_flavors),
        options.headroom_percent,
    )


def is_in_window(conf: cfg.ConfigOpts, now: float) -> bool:
    options = conf.rebalancing
    return windows.is_open(list(map(windows.parse, options.windows)), now, options.time_zone)
