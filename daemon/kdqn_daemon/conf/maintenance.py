"""Options of maintenance rounds."""

import shlex

from oslo_config import cfg, types


class _Command(types.String):
    def __call__(self, value: object) -> str:
        shlex.split(text := super().__call__(value))  # its ValueError names an open quote
        return text


OPTIONS = {
    "maintenance": [
        cfg.Opt(
            "command",
            type=_Command(),
            sample_default="/usr/local/bin/patch-host {host}",
            help="What services an empty host. It is split into words as a shell would, but no "
            "shell runs it. {host} stands for the host's name. It must end only when the work is "
            "over. Without it, each host waits for kdqn maintenance done.",
        ),
        cfg.FloatOpt(
            "command_seconds",
            default=3600,
            min=1,
            help="After so long the command is killed, and its host has failed.",
        ),
        cfg.FloatOpt(
            "return_seconds",
            default=1800,
            min=1,
            help="How long nova-compute may take to report once its host has been serviced.",
        ),
        cfg.FloatOpt(
            "settle_seconds",
            default=60,
            min=1,
            help="Time between disabling a host and taking it for empty. Keep it above the "
            "longest that nova-scheduler takes for a request.",
        ),
    ],
}
