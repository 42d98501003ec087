"""Whatever breaks, no boot fails, and afterwards the records match Nova's."""

import kombu
import psutil
import pytest
import requests

from kdqn_daemon.placement.model import Model
from kdqn_daemon.store import decisions, models
from tests.live import driving
from tests.live.driving import DEAF, NO_POLLING, eventually, records_match, run, run_json
from tools.cloud import contents, layout, processes, services

PROMPT = "[cloud]\npoll_interval = 1\ninventory_interval = 1\n"


def churn(cloud, servers):
    """Boot four servers and delete one, so that there is something to miss."""
    booted = servers.burst(4)
    servers.hosts(booted)
    cloud.compute.delete_server(booted[0])
    eventually(lambda: booted[0] not in servers.listing())
    return booted


@pytest.mark.core
def test_kill_9_during_a_burst(daemon, servers):
    (worker,) = processes.find("kdqn").children()
    before = daemon.call("status")["counters"]["decisions"]
    servers.burst(8)
    eventually(lambda: daemon.call("status")["counters"]["decisions"] > before, every=0.05)
    daemon.kill()
    servers.burst(6)
    servers.hosts(servers.ids)
    eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    daemon.start()
    eventually(lambda: records_match(daemon, servers))
    assert daemon.call("explain", server=servers.boot())
    # Nova has now said how often it decided alone, and Prometheus shows it.
    metrics = driving.prometheus().instant
    eventually(lambda: any(sample.value >= 6 for sample in metrics("kdqn_fallbacks_total")))


def test_a_restart_of_rabbitmq(cloud, any_daemon, servers, outage):
    daemon = any_daemon
    daemon.restart(NO_POLLING)
    outage("notification-rabbitmq")
    servers.burst(4)  # Nova waits to announce these
    services.start("notification-rabbitmq")
    servers.hosts(servers.ids)
    # With no polling, only a listener that has reconnected can hear of a new server.
    eventually(lambda: heard_of(daemon, servers.boot()))
    daemon.restart()
    eventually(lambda: records_match(daemon, servers))


def heard_of(daemon, server):
    return eventually(lambda: daemon.events(server), seconds=5)


@pytest.mark.core
def test_a_database_outage(cloud, daemon, servers, outage):
    outage("kdqn-mariadb")
    booted = churn(cloud, servers)
    eventually(lambda: daemon.notes().get("feed", "").startswith("failing"))
    assert run_json("kdqn", "explain", booted[1])["ranking"]
    services.start("kdqn-mariadb")
    eventually(lambda: records_match(daemon, servers))
    for server in booted:
        eventually(lambda server=server: stored_decision(daemon, server))
    eventually(lambda: not [note for note in daemon.notes().values() if "failing" in note])
    assert layout.PASSWORD not in daemon.log()


@pytest.fixture
def quorum_queue(any_daemon):
    """Options for one that drops a message the second time that it comes back."""
    address = f"openstack:{layout.PASSWORD}@127.0.0.1:{layout.PORTS['notification-rabbitmq']}"
    with kombu.Connection(f"amqp://{address}/") as broker:
        # It needs a durable exchange, which this cloud's Nova does not have.
        channel = broker.channel()
        channel.exchange_declare("nova", "topic", durable=False, auto_delete=False)
        channel.exchange_declare("durable", "topic", durable=True, auto_delete=False)
        channel.exchange_bind("durable", "nova", routing_key="#")
        yield (
            "[notifications]\nexchange = durable\npool = quorum\n[oslo_messaging_rabbit]\n"
            "rabbit_quorum_queue = true\nrabbit_quorum_delivery_limit = 1\n"
        )
        any_daemon.reset()
        channel.queue_delete("quorum")
        channel.exchange_delete("durable")


def test_a_database_outage_loses_nothing_from_a_quorum_queue(
    any_daemon, servers, outage, quorum_queue
):
    daemon = any_daemon
    daemon.restart(NO_POLLING + quorum_queue)
    eventually(lambda: "poll" in daemon.notes())
    eventually(lambda: "listening" in daemon.notes().get("notifications", ""), seconds=60)
    outage("kdqn-mariadb")
    booted = [servers.boot() for _ in range(6)]
    services.start("kdqn-mariadb")
    eventually(lambda: all(map(daemon.events, booted)), seconds=60)


def stored_decision(daemon, server):
    with daemon.database().reading() as connection:
        return decisions.latest(connection, server)


def test_a_token_that_expires(cloud, any_daemon, servers):
    services.start("brief-keystone")
    login = {"username": "kdqn", "auth_url": f"{layout.url('brief-keystone')}/v3"}
    any_daemon.restart(f"{PROMPT}auth_url = {login['auth_url']}\n{DEAF}")
    await_refusal(any_daemon, login)
    churn(cloud, servers)
    eventually(lambda: records_match(any_daemon, servers))


def test_a_token_that_is_revoked(cloud, any_daemon, servers):
    def revoke():
        cloud.identity.update_user(cloud.identity.find_user("kdqn"), password=layout.PASSWORD)

    any_daemon.restart(PROMPT + DEAF)
    await_refusal(any_daemon, {"username": "kdqn"}, revoke)
    servers.boot()
    eventually(lambda: records_match(any_daemon, servers))


def await_refusal(daemon, login, cause=lambda: None):
    """Wait until Nova refuses a token that is newer than the daemon's."""
    eventually(lambda: "the last poll" in daemon.notes().get("poll", ""))
    headers = {"X-Auth-Token": contents.connect(auth=login).auth_token}
    cause()
    flavors = f"{contents.ENDPOINTS['compute']}/flavors"
    eventually(lambda: requests.get(flavors, headers=headers).status_code == 401)


@pytest.fixture
def pair(any_daemon, second_daemon):
    both = [any_daemon, second_daemon]
    yield both
    for each in both:
        each.reset()
    run("kdqn", "aggregate", "remove")


def test_killing_the_leader_hands_over(cloud, pair, servers, set_service, tmp_path):
    (daemon, second_daemon), options = pair, f"{PROMPT}[aggregates]\npublish = true\n"
    daemon.stop()
    logged = [len(daemon.log()), len(second_daemon.log())]

    def changes():
        lines = "".join(
            each.log()[skip:] for each, skip in zip(pair, logged, strict=True)
        ).splitlines()
        return [line.partition("Aggregates: ")[2] for line in lines if "Aggregates: " in line]

    daemon.restart(options)
    eventually(lambda: "published" in daemon.notes().get("aggregates", ""))
    second_daemon.restart(options)
    eventually(lambda: second_daemon.notes().get("leader", "").startswith("another daemon"))
    booted = churn(cloud, servers)
    for each in pair:
        eventually(lambda each=each: records_match(each, servers))

    # Both serve a promoted model, and both go back.
    configured, model = daemon.call("status")["model"], Model.untrained(seed=1)
    model.save(tmp_path / "model.npz")
    with daemon.database().writing() as connection:
        entry = models.Entry(model.fingerprint, 0, configured, 0, 0, 0, won=True)
        models.add(connection, entry, (tmp_path / "model.npz").read_bytes())
    for words, serving in [
        (["promote", model.fingerprint], model.fingerprint),
        (["rollback"], configured),
    ]:
        run("kdqn", "model", *words)
        eventually(lambda serving=serving: {e.call("status")["model"] for e in pair} == {serving})

    eventually(lambda: stored_decision(daemon, booted[1]))
    daemon.kill()
    eventually(lambda: second_daemon.notes().get("leader", "").startswith("this daemon"))
    record = run_json("kdqn", "explain", booted[1], config_file=second_daemon.config_file)
    assert [record["landed"]["host"]] == servers.hosts([booted[1]])
    booted += churn(cloud, servers)
    eventually(lambda: records_match(second_daemon, servers))
    servers.delete_all()
    set_service("a4", status="disabled")
    eventually(lambda: any(change.startswith("removed a4") for change in changes()))
    assert len(changes()) == len(set(changes()))
    for server in booted:
        eventually(
            lambda s=server: [kind for kind, _ in second_daemon.events(s)] == ["placed", "gone"]
        )
