"""The job that tells this controller's serving process what each kdqn:app label means."""

from kdqn_daemon.actions import app_planning
from kdqn_daemon.apps import matching, strategies
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import applications
from kdqn_daemon.worker.context import Context


class LabelSender:
    """A label names a deployed application of the server's project, or else a type."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._mark: tuple[int, ...] | None = None
        self._by_type: dict[str, dict[str, str]] = {}

    def __call__(self) -> None:
        conf = self._context.conf
        since = app_planning.history_start(conf)
        with self._context.database.reading() as connection:
            if (mark := applications.choices_mark(connection, since)) != self._mark:
                choices = applications.choices(connection, since)
                self._by_type = matching.for_labels(choices, conf.applications.share_history)
                self._mark = mark
            deployments = applications.deployments(connection)
        table = {project: dict(labels) for project, labels in self._by_type.items()}
        for deployment in deployments:
            for part in deployment.wanted():
                labels = table.setdefault(part.site.project, {})
                labels[deployment.app.name] = strategies.for_servers(deployment.weights)
        # Sent every time, since the serving process keeps it in memory only.
        self._context.daemon(Commands.set_app_strategies, strategies=table)
