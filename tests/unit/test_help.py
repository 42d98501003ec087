import inspect
import shlex
import subprocess
import sys

import pytest

from kdqn_daemon.cli.main import COMMANDS, Kdqn


@pytest.mark.parametrize("name", COMMANDS)
def test_every_commands_help_has_an_example_that_parses(name):
    app = Kdqn()
    command = app.command_manager.find_command(name.split())[0](app, None)
    example = inspect.getdoc(command).partition("Example")[2].replace("\\\n", " ")
    lines = [line.strip() for line in example.splitlines() if f"kdqn {name}" in line]
    assert lines
    parser = command.get_parser(name)
    assert f"kdqn {name}" in parser.format_help()
    for line in lines:
        parser.parse_args(shlex.split(line.partition(f"kdqn {name}")[2], comments=True))


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from kdqn_daemon.cli.main import main; main(['help']);"
        "heavy = {'numpy', 'torch', 'numba', 'scipy', 'sqlalchemy', 'openstack', 'matplotlib'};"
        "sys.exit(' '.join(heavy & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "workflow plan" in done.stdout
