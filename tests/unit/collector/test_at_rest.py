"""What the worker's default jobs cost a cloud in which nothing happens."""

import collections
import time

from kdqn_daemon.worker import periodic, schedule
from tests.unit.worker_fixtures import make_context
from tools import daemon_thread

HOSTS, SERVERS = 1000, 2000
STEP = 30  # seconds; a job that is due more often must make no call at all


def test_a_daemon_on_1000_hosts_makes_10_calls_a_minute(cloud, tmp_path, monkeypatch):
    for number in range(HOSTS):
        cloud.add_host(f"h{number}")
    for number in range(SERVERS):
        cloud.boot(f"s{number}", f"h{number % HOSTS}", days_ago=100)
    skipped = 0
    for name in ("time", "monotonic"):
        monkeypatch.setattr(time, name, lambda real=getattr(time, name): real() + skipped)  # noqa: B008

    with daemon_thread.running() as daemon:
        context = make_context(tmp_path, "[cloud]\nos_cloud = fake\n", daemon.socket_path)
        jobs = [job for job in schedule.table(context.conf) if job.enabled]
        runners, due = {job: periodic.Runner(job, context) for job in jobs}, dict.fromkeys(jobs, 0)
        calls = collections.Counter()  # by the second
        for skipped in [*range(0, 181, STEP), context.conf.cloud.audit_interval]:
            for job in jobs:
                if skipped >= due[job]:
                    cloud.calls.clear()
                    runners[job].run_once()
                    due[job] = skipped + job.interval
                    calls[skipped] += len(cloud.calls)
                    assert not cloud.calls or job.interval >= STEP
        context.leadership.resign()
        assert all(context.healthy.values()), context.notes
        status = daemon.call("status")

    assert (status["hosts"], status["servers"]) == (HOSTS, SERVERS)
    del calls[0]  # the start reads everything
    assert +calls == {60: 10, 120: 10, 180: 10, 3600: 16}  # docs/cloud.md gives these
