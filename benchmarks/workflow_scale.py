"""Time and memory of `kdqn workflow plan`, from start to exit, on generated workflows.

    python -m benchmarks.workflow_scale

Exits with 1 if a run misses its limit.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kdqn_daemon.files import tables
from kdqn_daemon.workflows import generate
from kdqn_daemon.workflows.graph import Workflow

SECONDS = {1_000: 5, 10_000: 60}  # by number of tasks
MEGABYTES = 1_000
NODES = (2, 16, 64)


def write_wfformat(path: Path, workflow: Workflow) -> None:
    tasks = [
        {"id": name, "parents": [], "inputFiles": [], "outputFiles": []} for name in workflow.tasks
    ]
    files = []
    for child, parents in enumerate(workflow.parents):
        for parent, size in parents.items():
            files.append({"id": f"{parent}-{child}", "sizeInBytes": size})
            tasks[parent]["outputFiles"].append(files[-1]["id"])
            tasks[child]["inputFiles"].append(files[-1]["id"])
            tasks[child]["parents"].append(workflow.tasks[parent])
    runs = [
        {"id": name, "runtimeInSeconds": seconds}
        for name, seconds in zip(workflow.tasks, workflow.runtimes, strict=True)
    ]
    body = {"specification": {"tasks": tasks, "files": files}, "execution": {"tasks": runs}}
    path.write_text(json.dumps({"schemaVersion": "1.5", "workflow": body}))


def measure(folder: Path, tasks: int, nodes: int) -> tuple[float, float, float, float]:
    """Return wall seconds, CPU seconds, peak megabytes and the makespan over HEFT's."""
    rng = np.random.default_rng([tasks, nodes])
    write_wfformat(folder / "workflow.json", generate.random_workflow(rng, tasks))
    rows = enumerate(rng.choice(generate.CORES, nodes))
    tables.write_table(folder / "nodes.csv", ["node", "cores"], rows)
    words = "workflow plan workflow.json --nodes nodes.csv --schedule plan.csv -f json"
    command = [Path(sys.executable).with_name("kdqn"), *words.split()]
    began = time.monotonic()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as child:
        summary = json.load(child.stdout)
        _, _, usage = os.wait4(child.pid, 0)
    wall, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    return wall, cpu, usage.ru_maxrss * 1024 / 1e6, summary["makespan"] / summary["heft"]


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), 50, 4)  # compiles, if this is the first run since installing
        print(" tasks nodes  wall s   CPU s      MB  / HEFT")
        for tasks, limit in SECONDS.items():
            for nodes in NODES:
                wall, cpu, megabytes, ratio = measure(Path(folder), tasks, nodes)
                late = wall > limit or megabytes > MEGABYTES
                missed |= late
                figures = f"{wall:8.1f}{cpu:8.1f}{megabytes:8.0f}{ratio:8.4f}"
                print(f"{tasks:6}{nodes:6}{figures}{'  MISSED' * late}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
