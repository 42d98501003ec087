"""The paper's hosts and requests. It gives no sizes, so these are our reading."""

import csv
import dataclasses
import io

import numpy as np

from kdqn_daemon.files import text
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.simulation import workload
from kdqn_daemon.simulation.cases import Case, Trace

KINDS = [
    Host("", "", 96, resources.plain(96, 131072, 1000), 120, 520, 2.0),  # compute-rich
    Host("", "", 48, resources.plain(48, 262144, 1000), 90, 330, 1.5),  # memory-rich
    Host("", "", 48, resources.plain(48, 131072, 6000), 100, 320, 1.3),  # storage-rich
]
MOST_INSTANCES = 32  # a task's instances share one VM, up to this many
MACHINE_MB = 131072  # the trace gives memory as a share of a machine
GB_PER_VCPU = 10  # the trace has no disk


def read_requests(path: str) -> Trace:
    """Read the Alibaba 2017 batch tasks, as jobs.csv of CloudSimPy has them."""
    rows = list(csv.DictReader(io.StringIO(text.read_text(path))))
    start, duration, cpu, memory, instances = (
        np.array([float(row[name]) for row in rows])
        for name in ("submit_time", "duration", "cpu", "memory", "instances_num")
    )
    instances = np.minimum(instances, MOST_INSTANCES)
    vcpus = np.clip(np.ceil(cpu * instances), 1, 48)
    memory_mb = np.clip(np.ceil(memory * instances * MACHINE_MB / 512) * 512, 512, MACHINE_MB)
    trace = Trace(
        np.array([str(number) for number in range(len(rows))], dtype=object),
        start,
        start + duration,
        np.stack([vcpus, memory_mb, vcpus * GB_PER_VCPU], axis=1),
        np.array([row["job_id"] for row in rows], dtype=object),
        np.zeros(len(rows), np.int64),
    )
    return Trace.merged([trace])


def busy_case(requests: Trace, hosts: int) -> Case:
    """Return the requests with their durations stretched until they fill the hosts at the peak."""
    stretch = 1.0
    while True:
        ends = requests.start + (requests.end - requests.start) * stretch
        trace = dataclasses.replace(requests, end=ends)
        if workload.hosts_needed(trace, KINDS, 1) >= hosts:
            return Case(workload.fleet_of(KINDS, hosts), trace)
        stretch *= 1.05
