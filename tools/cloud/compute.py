"""Real nova-compute services on a fake hypervisor: python -m tools.cloud.compute HOST..."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from nova.cmd import compute  # first, since it chooses Nova's kind of threads

# isort: split
from nova import objects
from nova.virt import fake

from tools.cloud import layout, services

CELLS = 2


def numa_cell(number: int, cores: int, memory_mb: int) -> "objects.NUMACell":
    """With no CPU sets configured, libvirt reports every CPU as both shared and dedicated."""
    cpus = range(number * cores, (number + 1) * cores)
    pages = objects.NUMAPagesTopology(size_kb=4, total=memory_mb * 256, used=0, reserved=0)
    return objects.NUMACell(
        id=number,
        socket=number,
        cpuset=set(cpus),
        pcpuset=set(cpus),
        siblings=[{cpu} for cpu in cpus],
        pinned_cpus=set(),
        cpu_usage=0,
        memory=memory_mb,
        memory_usage=0,
        mempages=[pages],
        network_metadata=objects.NetworkMetadata(physnets=set(), tunneled=False),
    )


def _read(file: Path) -> str | None:
    try:
        return file.read_text().strip() or "hang"
    except FileNotFoundError:
        return None


def _raise_after_rollback(migration: "objects.Migration") -> None:
    """The libvirt driver raises its thread's error once Nova has rolled the migration back.

    Nova then marks the migration as in error, and later the server, although the guest runs on.
    The pauses are as long as on a busy real host.
    """
    time.sleep(0.2)
    migration.status = "error"
    migration.save()
    time.sleep(1)
    raise OSError("The hypervisor ended the migration")


class Driver(fake.FakeDriverWithoutFakeNodes):
    # The stock fake leaves a migrated guest on its source, and then refuses to take it back.
    post_live_migration = fake.FakeLiveMigrateDriver.post_live_migration
    _aborted: ClassVar[set[str]] = set()

    def get_available_resource(self, nodename: str) -> dict[str, object]:
        cells = [numa_cell(n, self.vcpus // CELLS, self.memory_mb // CELLS) for n in range(CELLS)]
        return super().get_available_resource(nodename) | {
            "cpu_info": json.dumps({"topology": {"cells": CELLS}}),
            "numa_topology": objects.NUMATopology(cells=cells)._to_json(),
            "disk_available_least": None,  # the scheduler takes the stock fake's 0 for a full disk
        }

    def get_host_cpu_stats(self) -> dict[str, int]:
        # The stock fake's counters stand still, so Nova's CPU monitor fails after its first look.
        now = time.monotonic_ns()
        return {"kernel": now, "user": 2 * now, "idle": 7 * now, "iowait": 0, "frequency": 800}

    def live_migration(
        self,
        context: object,
        instance: "objects.Instance",
        dest: str,
        post_method: Callable[..., None],
        recover_method: Callable[..., None],
        block_migration: bool,
        migrate_data: "objects.LiveMigrateData",
    ) -> None:
        file = layout.MIGRATIONS / instance.uuid
        self._aborted.discard(instance.uuid)
        while order := _read(file):
            if order == "fail" or instance.uuid in self._aborted:
                status = "failed" if order == "fail" else "cancelled"
                recover_method(context, instance, dest, migrate_data, migration_status=status)
                _raise_after_rollback(migrate_data.migration)
            time.sleep(0.2)
        post_method(context, instance, dest, block_migration, migrate_data)

    def live_migration_abort(self, instance: "objects.Instance") -> None:
        self._aborted.add(instance.uuid)

    def spawn(self, *args: object, **kwargs: object) -> None:
        if (layout.BROKEN / self._host).exists():
            raise OSError(f"{self._host} is broken")
        super().spawn(*args, **kwargs)


def serve(name: str) -> None:
    host = (layout.HOSTS | layout.SPARE_HOSTS)[name]
    Driver.vcpus, Driver.memory_mb, Driver.local_gb = (
        host.cores,
        host.memory_gb * 1024,
        host.disk_gb,
    )
    fake.LoopbackDriver = Driver  # Nova loads drivers only from under nova.virt
    (layout.DATA / name).mkdir(exist_ok=True)
    sys.argv = ["nova-compute", *services.NOVA_CONFIG, f"--config-file={layout.ETC / name}.conf"]
    compute.main()


def follow_power(names: list[str]) -> str:
    """Keep a process for each host that is on. It returns only in those, with the host's name.

    Forking spares each the seconds that importing Nova takes. Nova may have patched time.sleep()
    and os.waitpid(), and the children must not inherit the event loop that those would start.
    """
    running: dict[str, int] = {}
    while True:
        for name in names:
            is_off = (layout.OFF / name).exists()
            if is_off and name in running:
                os.kill(running[name], signal.SIGKILL)
                os.waitid(os.P_PID, running.pop(name), os.WEXITED)
            elif not is_off and name not in running:
                running[name] = os.fork()
                if not running[name]:
                    return name
        signal.sigtimedwait([], 0.2)


if __name__ == "__main__":
    serve(follow_power(sys.argv[1:]))
