import threading

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.worker import periodic
from kdqn_daemon.worker.periodic import Job, stateless
from tests.unit.worker_fixtures import make_context


def test_a_stuck_or_failing_job_holds_up_no_other(tmp_path):
    context, runs = make_context(tmp_path), []

    def count(context):
        runs.append(1)
        if len(runs) >= 3 and context.healthy.get("broken") is False:
            context.stopping.set()

    jobs = [
        Job("stuck", stateless(lambda context: context.stopping.wait() and None), 1),
        Job("broken", stateless(lambda context: 1 / 0), 1),
        Job("sound", stateless(count), 0.01),
    ]
    thread = threading.Thread(target=periodic.run, args=[jobs, context], daemon=True)
    thread.start()
    thread.join(60)
    assert not thread.is_alive()
    assert "ZeroDivisionError" in context.notes["broken"]


def test_a_failure_is_retried_soon_and_then_ever_more_rarely(tmp_path):
    def fail(context):
        raise KdqnError("Nova is down")

    context = make_context(tmp_path)
    runner = periodic.Runner(Job("poll", stateless(fail), 10), context)
    assert [runner.run_once() for _ in range(4)] == [2, 4, 8, 10]
    assert context.notes == {"poll": "failing: Nova is down"}


def test_a_leaders_job_waits_for_the_lead(tmp_path):
    context = make_context(tmp_path)
    runner = periodic.Runner(
        Job("train", stateless(lambda _: "done"), 10, leader_only=True), context
    )
    runner.run_once()
    assert not context.notes["train"]
    context.leadership.campaign()
    runner.run_once()
    context.leadership.resign()
    assert context.notes["train"] == "done"
