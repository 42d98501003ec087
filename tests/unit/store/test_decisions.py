import dataclasses

from kdqn_daemon.store import decisions, servers
from tests.unit.store.test_servers import BOOTED, LIFE
from tests.unit.worker_fixtures import decision


def test_a_decision_lands_where_the_server_next_arrived(connection):
    servers.record(connection, LIFE[:2])
    for time, host in [(8, "a"), (15, "b"), (25, None)]:
        record = decisions.with_landing(connection, decision(1, "vm", time))
        assert (record.landed and record.landed.host) == host


def test_decisions_are_stored_once_and_bounded_by_age_and_count(connection):
    records = [decision(n, f"vm-{n}", n) for n in range(1, 11)]
    decisions.add(connection, "run", records[:6])
    decisions.add(connection, "run", records)

    def kept():
        return [row.sequence for row in connection.execute(decisions.DECISIONS.select())]

    decisions.prune(connection, before=3, keep=100)
    assert kept() == list(range(3, 11))
    decisions.prune(connection, before=3, keep=2)
    assert kept() == [9, 10]


def test_boots_without_a_decision_are_counted(connection):
    servers.record(connection, [BOOTED, dataclasses.replace(BOOTED, uuid="unranked")])
    decisions.add(connection, "run", [decision(1, "vm", 6)])
    assert decisions.unranked_boots(connection, 0, 100) == (1, 2)


def test_the_limit_counts_records_however_they_are_numbered(connection):
    row = {
        "run": "run",
        "server": "vm",
        "time": 1,
        "record": dataclasses.asdict(decision(1, "vm", 1)),
    }
    as_on_galera = [row | {"id": 3 * n, "sequence": n} for n in range(1, 11)]
    connection.execute(decisions.DECISIONS.insert(), as_on_galera)
    decisions.prune(connection, before=0, keep=6)
    assert len(decisions.since(connection, 0, limit=100)) == 6
