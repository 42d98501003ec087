"""The table of the worker's jobs."""

from functools import partial

from oslo_config import cfg

from kdqn_daemon.actions import app_rollout
from kdqn_daemon.cloud import connection
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.worker.context import Context
from kdqn_daemon.worker.jobs import (
    aggregates,
    app_labels,
    app_retention,
    feed,
    headroom,
    inventory,
    learning,
    load,
    maintenance,
    metrics,
    model,
    notifications,
    power,
    rebalancing,
    records,
    retention,
    routing,
    scaling,
)
from kdqn_daemon.worker.periodic import Job, stateless


def table(conf: cfg.ConfigOpts) -> list[Job]:
    cloud = connection.is_configured(conf)
    measures = cloud and bool(conf.prometheus.url and conf.hosts.load_query)
    listens = bool(conf.notifications.transport_url)
    publishes, learns = cloud and conf.aggregates.publish, cloud and conf.learning.enabled
    rebalances = cloud and conf.rebalancing.mode != "off"
    sleeps = cloud and conf.power.mode != "off"
    inventory_seconds = conf.cloud.inventory_interval
    publishing_seconds = min(inventory_seconds, 60)
    learning_seconds = min(conf.learning.interval_hours * 3600, 60)
    leaders = partial(Job, leader_only=True)
    return [
        Job("leader", lambda context: context.leadership.campaign, 2),
        Job("notes", stateless(_send_notes), 1),
        Job("records", records.Recorder, 1, at_exit=True),
        Job("notifications", notifications.Listener, 2, enabled=listens),
        Job("feed", feed.Feeder, 0.5, enabled=cloud),
        Job("load", load.LoadReader, conf.hosts.load_interval, enabled=measures),
        Job("model", model.ModelFollower, 2),
        Job("metrics", metrics.Exporter, 5, enabled=bool(conf.metrics.port)),
        Job("headroom", stateless(headroom.measure), 15, enabled=bool(conf.metrics.port)),
        leaders("retention", stateless(retention.prune), 30),
        leaders("poll", stateless(inventory.poll), conf.cloud.poll_interval, enabled=cloud),
        leaders("inventory", inventory.InventoryReader, inventory_seconds, enabled=cloud),
        leaders(
            "aggregates",
            stateless(aggregates.publish),
            publishing_seconds,
            enabled=publishes,
        ),
        leaders("learning", stateless(learning.train_when_due), learning_seconds, enabled=learns),
        leaders("rebalancing", rebalancing.Planning, 1, enabled=rebalances),
        leaders("moves", rebalancing.moving, 2, enabled=cloud),
        leaders("maintenance", maintenance.running, 2, enabled=cloud),
        leaders(
            "failover",
            stateless(maintenance.check_failover),
            conf.cloud.poll_interval,
            enabled=cloud,
        ),
        Job("emptying", stateless(rebalancing.keep_off), 1, enabled=cloud),
        leaders("power", power.Planning, 1, enabled=sleeps),
        leaders("switching", power.switching, min(conf.power.interval, 5), enabled=sleeps),
        leaders("watts", power.Meter, 300, enabled=sleeps),
        Job("scaling", scaling.Autoscaler, conf.scaling.minute_seconds, leader_only=True),
        Job("routing", routing.Router, conf.applications.routing_interval),
        Job("application labels", app_labels.LabelSender, app_rollout.LABEL_SECONDS),
        Job("application retention", stateless(app_retention.prune), 3600, leader_only=True),
    ]


def _send_notes(context: Context) -> None:
    notes = {name: note for name, note in context.notes.copy().items() if note}
    context.daemon(Commands.set_notes, notes=notes)
