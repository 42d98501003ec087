"""Planning 1,000 replicas over 200 sites, and matching against 100,000 past applications.

python -m benchmarks.app_speed
"""

import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from kdqn_daemon import conf
from kdqn_daemon.apps import planning, strategies
from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.matching import Choice, ChoiceMatcher
from kdqn_daemon.apps.sites import Site
from kdqn_daemon.store import applications
from kdqn_daemon.store.database import Database

PRICES = ("vcpu_hour", "memory_gb_hour", "disk_gb_hour", "traffic_gb")
RANDOM = random.Random(0)
TAGS = [f"tag{index}" for index in range(50)]


def report(name: str, work: Callable[[], object], rounds: int = 5) -> None:
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - began))
    print(f"{name}: median {sorted(times)[rounds // 2]:.0f} ms, worst {max(times):.0f} ms")


def site(index: int) -> Site:
    return Site(
        f"site{index}",
        prices={price: RANDOM.uniform(0.001, 0.03) for price in PRICES},
        watts_per_vcpu=RANDOM.uniform(4, 10),
        pue=RANDOM.uniform(1.1, 1.8),
        latency_ms=RANDOM.uniform(5, 90),
        bandwidth_mbps=RANDOM.choice([10_000, 100_000]),
        loss_percent=RANDOM.random(),
        availability_percent=RANDOM.uniform(99.5, 100),
        capacity={"vcpus": RANDOM.randint(200, 20_000)},
        load=RANDOM.uniform(0.1, 0.9),
        region=f"region{index // 4}",
        quota={"instances": 50 + 20 * (index // 4)},
    )


def choice(index: int) -> Choice:
    replica = {"vcpus": RANDOM.randint(1, 32), "memory_gb": RANDOM.randint(1, 128)}
    tags = RANDOM.sample(TAGS, 2), RANDOM.sample(TAGS, 3)
    return Choice(f"app{index}", "p", "web", *tags, replica, RANDOM.choice(strategies.NAMES))


def main() -> None:
    sites = [site(index) for index in range(200)]
    app = App("app", "web", {"vcpus": 2, "memory_gb": 4}, replicas=1000, min_sites=20)
    for strategy in (*strategies.NAMES, strategies.EVEN_MIX):
        report(f"Plan, {strategy}", partial(planning.plan, app, sites, strategies.parse(strategy)))

    # All are of one type and project, and none has the same demand, so that no step is spared.
    choices = [choice(index) for index in range(100_000)]
    history = ChoiceMatcher(choices)
    app = App(
        "app", "web", {"vcpus": 64, "memory_gb": 4}, scenarios=TAGS[:2], technologies=TAGS[:3]
    )
    report(f"Match, by {history.match(app, 'auto').step}", partial(history.match, app, "auto"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kdqn.conf").write_text(f"[DEFAULT]\nstate_path = {folder}\n")
        database = Database(conf.load([f"--config-file={folder}/kdqn.conf"]), migrate=True)
        with database.writing() as connection:
            row = {"time": 1, "project": "p", "type": "web"}
            rows = [row | {"record": each._asdict()} for each in choices]
            connection.execute(applications.CHOICES.insert(), rows)
            report(
                "Reading and indexing them first, from SQLite",
                lambda: ChoiceMatcher(applications.choices(connection, 0, "web", ["p"])),
                rounds=1,
            )


if __name__ == "__main__":
    main()
