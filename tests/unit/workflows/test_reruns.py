"""Edits and reruns through the command, on real Dask workers in this process."""

import csv
import json
import os
import random
import resource
import shutil
import stat
from pathlib import Path

import distributed
import pytest
import yaml

from kdqn_daemon.cli.main import main
from kdqn_daemon.workflows import reading
from kdqn_daemon.workflows.running import journal
from kdqn_daemon.workflows.running.attempts import Attempt
from kdqn_daemon.workflows.running.cluster import Cluster, Worker
from kdqn_daemon.workflows.running.command import Job

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def scheduler():
    with distributed.LocalCluster(
        processes=False, n_workers=2, threads_per_worker=1, memory_limit=0, **LOOPBACK
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def run(scheduler, tmp_path, monkeypatch, capsys):
    """run(tasks) returns the summary, with standard error under "errors"."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def call(tasks=None, *flags, status=0):
        if tasks is not None:
            document = tasks if "jobs" in tasks else {"tasks": tasks}
            Path("flow.yaml").write_text(yaml.safe_dump(document))
        words = ["flow.yaml", "--scheduler", scheduler, "--retries=0", *flags, "-f", "json"]
        found = main(["workflow", "run", *words])
        output, errors = capsys.readouterr()
        assert status in (found, None), errors
        return json.loads(output or "{}") | {"errors": errors, "status": found}

    return call


def sh(script, **keys):
    return {"command": ["sh", "-c", script], **keys}


def write(name, content):
    """Each edit gets a time of its own, however coarse the file system's clock."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content)
    write.edits = getattr(write, "edits", 0) + 1
    os.utime(name, (write.edits, write.edits))


def read(name):
    return Path(name).read_text()


def files(folder="."):
    return {
        str(path.relative_to(folder)): path.read_text()
        for path in Path(folder).rglob("*")
        if path.is_file() and not str(path.relative_to(folder)).startswith("flow.")
    }


def scheduled():
    rows = csv.DictReader(read("flow.run/schedule.csv").splitlines())
    return {row["task"]: (float(row["start"]), float(row["end"])) for row in rows}


@pytest.mark.parametrize("left_by", ["a run", "the user"])
def test_an_old_output_does_not_pass_for_a_new_one(run, left_by):
    use = {"command": ["cat"], "stdin": "half", "stdout": "whole"}
    if left_by == "a run":
        run({"make": sh("echo old >half", outputs="half"), "use": use})
    else:
        write("half", "old\n")
    summary = run({"make": sh("echo new >hlaf", outputs="half"), "use": use}, status=1)
    assert "'make' did not write 'half'" in summary["errors"]
    assert (summary["unfinished"], read("half")) == (2, "old\n")


def test_an_output_that_no_task_writes_any_more_is_no_input(run):
    join = sh("cat parts/*", inputs="parts", stdout="all")
    run({"make": sh("echo a", stdout="parts/a"), "join": join})
    renamed = {"make": sh("echo b", stdout="parts/b"), "join": join}
    assert "parts/a, which an earlier run left" in run(renamed, status=1)["errors"]
    os.utime("parts/a", (1, 1))
    run(renamed)
    assert read("all") == "a\nb\n"


def test_a_folder_loses_its_old_results_but_not_the_users_files(run):
    run({"split": sh("mkdir parts; echo 1 >parts/a; echo 2 >parts/b", outputs="parts")})
    write("parts/notes", "mine")
    run({"split": sh("echo 3 >parts/a", outputs="parts")})
    assert files() == {"parts/a": "3\n", "parts/notes": "mine"}


def test_a_file_that_the_user_made_is_never_put_aside(run):
    write("ledger", "years of work\n")
    for _ in range(2):
        run({"add": sh("echo more >>ledger", outputs="ledger")}, "--again")
    assert read("ledger") == "years of work\nmore\nmore\n"


@pytest.mark.parametrize("task", [sh("echo 1", stdout="out"), sh("echo 1 >out", outputs="out")])
def test_a_result_that_was_edited_is_made_again_and_the_edit_is_kept(run, task):
    run({"make": task})
    write("out", "by hand")
    os.chmod("out", 0o640)
    assert "was changed after its task wrote it" in run()["errors"]
    assert (read("out"), list(files("flow.run/kept").values())) == ("1\n", ["by hand"])
    run(None, "--again")
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o640


@pytest.mark.parametrize(
    "change",
    [
        lambda: write("data/deep/a", "2\n"),
        lambda: write("data/deep/b", "2\n"),
        lambda: os.rename("data/deep/a", "data/deep/c"),
        lambda: write("elsewhere/d", "3\n"),
        lambda: write("join.sh", "grep -R . data/deep"),
    ],
)
def test_a_change_within_a_folder_or_a_script_is_seen(run, change):
    write("data/deep/a", "1\n")
    write("elsewhere/d", "1\n")
    write("join.sh", "grep -R . data/deep data/link/d")
    os.symlink("../elsewhere", "data/link")
    os.symlink("../data", "elsewhere/loop")
    run({"join": {"command": ["sh", "join.sh"], "inputs": "data", "stdout": "all"}})
    assert run()["skipped"] == 1
    before = read("all")
    change()
    assert run()["finished"] == 1
    assert read("all") != before


@pytest.fixture
def other_names(run):
    write("real/file", "old\n")
    os.symlink("real", "folder-link")
    os.symlink("real/file", "file-link")
    os.link("real/file", "hard-link")
    os.mkdir("bundle")
    os.symlink("../real/file", "bundle/link")


NAMES = ["{}/real/file", "../work/real/file", "folder-link/file", "file-link", "hard-link"]
NAMES += ["real", "bundle"]


@pytest.mark.parametrize("name", NAMES)
def test_a_reader_waits_for_the_writer_under_any_name(run, other_names, name):
    name = name.format(os.getcwd())
    writer = sh("echo new >real/file", outputs="real/file", runtime=1)
    run({"read": sh(f"grep -Rh . {name}", inputs=name, stdout="seen", runtime=9), "write": writer})
    assert read("seen") == "new\n"
    assert scheduled()["write"][1] <= scheduled()["read"][0]


@pytest.mark.parametrize("name", NAMES)
def test_no_task_spoils_a_file_under_another_name(run, other_names, name):
    name = name.format(os.getcwd())
    both = {"tidy": sh("echo >real/file", inputs=name, outputs="real/file")}
    assert "both reads and writes" in run(both, status=1)["errors"]
    if name != "bundle":
        twice = {"a": sh("true", outputs="real/file"), "b": sh("true", outputs=name)}
        assert "that is the same file" in run(twice, status=1)["errors"]
    assert read("real/file") == "old\n"


@pytest.mark.parametrize("flag", ["-s", ""])
def test_an_output_may_be_a_link_to_an_input(run, flag):
    write("source", "text")
    link = sh(f"ln {flag} source link", inputs="source", outputs="link")
    tasks = {"link": link, "use": sh("cat link", inputs="link", stdout="copy")}
    assert [run(tasks, *flags)["finished"] for flags in ([], [], ["--again"])] == [2, 0, 2]
    assert files() == dict.fromkeys(["source", "link", "copy"], "text")


@pytest.mark.parametrize(
    "tasks",
    [
        {"tidy": {"command": ["sort", "list"], "stdout": "list"}},
        {"jobs": [{"id": "tidy", "name": "sort", "arguments": ["list"], "stdout": "list"}]},
    ],
)
def test_standard_output_does_not_empty_an_undeclared_input(run, tasks):
    write("list", "b\na\n")
    run(tasks)
    assert read("list") == "a\nb\n"


def test_a_failure_leaves_the_last_results_whole(run):
    keys = {"outputs": ["file", "folder"], "stdout": "said"}
    script = "mkdir folder; echo {0} | tee file folder/{0}; exit {0}"
    run({"make": sh(script.format(0), **keys), "quiet": sh("echo", stdout="/dev/null")})
    before = files()
    errors = run({"make": sh(script.format(3), **keys)}, "--retries=1", status=1)["errors"]
    assert "trying it again" in errors
    assert read("flow.run/logs/make.log") == ""  # mkdir found no folder in its way
    assert files() == before == {"file": "0\n", "folder/0": "0\n", "said": "0\n"}
    assert set(files("flow.run/logs/make.failed")) == {"file", "folder/3", "stdout"}
    assert scheduled() == {}


def test_a_resumed_run_keeps_the_schedule_of_the_first(run):
    tasks = {"first": sh("true"), "second": sh("test -e ready", after="first")}
    run(tasks, status=1)
    first = scheduled()["first"]
    write("ready", "")
    run()
    assert scheduled()["first"] == first
    assert scheduled()["second"][0] >= first[1]
    assert not [each for each in Path("flow.run").rglob("*.*") if each.stat().st_mode & 0o077]


def test_a_write_that_fails_names_its_file(run):
    run({"say": sh("echo 1", stdout="out")})
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("flow.run/journal.jsonl"), usual[1]))
    try:
        errors = run(None, "--again", status=1)["errors"]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert f"Cannot write {os.getcwd()}/flow.run/journal.jsonl: File too large" in errors
    assert (run()["unfinished"], read("out")) == (0, "1\n")


def test_a_forgotten_job_is_cancelled(scheduler):
    with distributed.Client(scheduler, set_as_default=False) as client:
        cluster, absent = Cluster(client, scheduler), Worker("tcp://127.0.0.1:1", 1)
        cluster.start("gone", absent, Job(["true"], {}, "/", os.devnull))
        (held,) = cluster._futures.values()  # as Dask's own callback holds it
        cluster.forget("gone")
        assert held.cancelled()


def test_what_a_killed_run_left_is_undone_by_the_next(run):
    run({"add": sh("echo line >>out", outputs="out")})
    (task,), _ = reading.read_tasks("flow.yaml")
    with journal.opened(Path.cwd(), "flow") as record:
        record.note_start(task)
        Attempt(task, record).begin()
        write("out", "half a li")
    assert run()["finished"] == 1
    assert (read("out"), list(files("flow.run/kept").values())) == ("line\n", ["half a li"])


def test_a_journal_of_the_last_release_opens_whole(run):
    shutil.copytree(Path(__file__).with_name("journal_1"), ".", dirs_exist_ok=True)
    for name in ("names.txt", "sorted.txt"):
        os.utime(name, (1_700_000_000, 1_700_000_000))
    times, runtimes = scheduled(), read("flow.run/runtimes.csv")
    write("ready", "")
    summary = run()
    assert (summary["skipped"], summary["finished"]) == (3, 1)
    assert len(times) == 3 and scheduled().items() > times.items()
    assert read("flow.run/runtimes.csv").startswith(runtimes)
    write("names.txt", "c\nb\n")
    assert run()["finished"] == 4
    assert read("copies/sorted.txt") == "b\nc\n"


class Project:
    """A random workflow with its sources, and random edits of both."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sources = {"a": "1", "b": "2", "data/c": "3"}
        self.shapes = [self._shape(number) for number in range(5)]
        for name, content in self.sources.items():
            write(name, content)

    def _shape(self, number):
        pool = ["a", "b", "data", *(f"out{each}" for each in range(number))]
        return {
            "inputs": self.random.sample(pool[-4:], 2),
            "spelling": self.random.choice(["{}", "$PWD/{}", "here/{}"]),
            "kind": self.random.choice(["stream", "append", "folder"]),
            "word": self.random.randrange(100),
            "fault": "",
        }

    def tasks(self):
        tasks = {}
        for number, shape in enumerate(self.shapes):
            out, word = f"out{number}", shape["word"]
            inputs = [shape["spelling"].format(name) for name in shape["inputs"]]
            body = f"{{ echo {word}; find {' '.join(inputs)} -type f | sort | xargs cat; }} | cksum"
            script = f"{body} >>{out}"
            if shape["kind"] == "folder":
                out, script = f"{out}/set", f"mkdir {out}/set && {body} >{out}/set/{word}"
            elif shape["kind"] == "stream":
                script = body
            script = {"": script, "fails": f"{script}; exit 1", "idles": "true"}[shape["fault"]]
            key = "stdout" if shape["kind"] == "stream" else "outputs"
            inputs = [name.replace("$PWD", os.getcwd()) for name in inputs]
            tasks[f"t{number}"] = sh(script, inputs=inputs, **{key: out})
        return tasks

    def edit(self):
        pick, number = self.random, self.random.randrange(len(self.shapes))
        match pick.choice(["source", "source", "task", "fault", "delete", "spoil"]):
            case "source":
                name = pick.choice(["a", "b", "data/c", "data/d", "data/deep/e"])
                self.sources[name] = str(pick.randrange(10))
                write(name, self.sources[name])
            case "task":
                self.shapes[number] = self._shape(number) | {"kind": self.shapes[number]["kind"]}
            case "fault":
                self.shapes[number]["fault"] = pick.choice(["fails", "idles"])
            case harm if results := sorted(files().keys() - self.sources.keys()):
                name = pick.choice(results)
                os.unlink(name) if harm == "delete" else write(name, "spoilt")


@pytest.mark.parametrize("seed", range(6))
def test_edits_and_reruns_end_with_the_files_of_a_fresh_run(run, tmp_path, seed):
    def afresh(folder):
        os.mkdir(folder)
        os.chdir(folder)
        os.symlink(".", "here")
        for name, content in project.sources.items():
            write(name, content)
        status = run(project.tasks(), status=None)["status"]
        os.chdir(tmp_path / "work")
        return status, files(folder)

    os.symlink(".", "here")
    project = Project(seed)
    run(project.tasks())
    for step in range(6):
        project.edit()
        project.edit()
        status, expected = afresh(tmp_path / f"fresh{step}")
        run(project.tasks(), status=status)
        if status:  # the tasks that failed, and those after them, keep their last results
            assert files().items() >= expected.items()
            for shape in project.shapes:
                shape["fault"] = ""
            run(project.tasks())
            _, expected = afresh(tmp_path / f"mended{step}")
        assert files() == expected
    assert run()["finished"] == 0
