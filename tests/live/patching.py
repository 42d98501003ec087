"""A command that services hosts, for the tests of maintenance rounds."""

import json
import sys

from tests.live.driving import eventually, run
from tools.cloud import layout

QUICK = "[hosts]\nload_query =\n[maintenance]\nsettle_seconds = 3\n"
# It notes what Nova has on the host, waits while told to, and fails if told to.
PATCH = """
import pathlib, sys, time
from tools.cloud import contents
folder, host = pathlib.Path(__file__).parent, sys.argv[1]
found = contents.connect().compute.servers(all_projects=True, compute_host=host)
with open(folder / "handed", "a") as handed:
    print(host, *[server.id for server in found], file=handed)
while (folder / f"hold-{host}").exists():
    time.sleep(0.2)
sys.exit((folder / f"fail-{host}").exists())
"""


def kdqn(*words, status=0):
    done = run("kdqn", *words, "-f", "json", check=False)
    assert status in (done.returncode, None), done.stdout + done.stderr
    return json.loads(done.stdout)


class Patching:
    """The command that services a host, and what it has seen."""

    def __init__(self, folder):
        self._folder, script = folder, folder / "patch.py"
        script.write_text(f"import sys; sys.path.append({str(layout.SOURCE)!r})\n{PATCH}")
        self.options = f"{QUICK}command = {sys.executable} {script} {{host}}\n"
        (folder / "handed").touch()

    def flag(self, name):
        return self._folder / name

    def handed(self):
        """Each line is a host's name alone, if it was empty."""
        return (self._folder / "handed").read_text().splitlines()

    def stages(self):
        rows = kdqn("maintenance", "status", status=None)
        return {each["host"]: each["state"] for each in rows} | {"round": rows[0]["round"]}

    def wait(self, meanwhile=lambda: None, **wanted):
        def has_come():
            meanwhile()
            now = self.stages()
            assert wanted.items() <= now.items(), now
            return now

        return eventually(has_come, 900, every=3)
