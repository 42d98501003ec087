"""The table of the worker's jobs."""

from functools import partial

from oslo_config import cfg

from kdqn_daemon.service import recording
from kdqn_daemon.service.context import Context
from kdqn_daemon.service.periodic import Job


def table(conf: cfg.ConfigOpts) -> list[Job]:
    return [
        Job("leader", lambda context: context.leadership.campaign, 2),
        Job("notes", lambda context: partial(_send_notes, context), 1),
        Job("records", recording.Recorder, 1, at_exit=True),
        Job("retention", lambda context: partial(recording.prune, context), 30, leader_only=True),
    ]


def _send_notes(context: Context) -> None:
    notes = {name: note for name, note in context.notes.copy().items() if note}
    context.daemon("set_notes", notes=notes)
