"""The configuration in use, and what a reload may change of it."""

import os

from kdqn_daemon import conf as options
from kdqn_daemon.errors import KdqnError

MODE, STRATEGY = ("DEFAULT", "mode"), ("DEFAULT", "strategy")
MUTABLE = {(group, o.dest) for group, opts in options.list_opts() for o in opts if o.mutable}


class Configuration:
    """Raises KdqnError if the daemon should not start."""

    def __init__(self, argv: list[str]) -> None:
        self._argv = argv
        self._at_start = options.read(argv)
        self.conf = conf = options.parse(self._at_start)
        self.mode, self.strategy, self.goal = conf.mode, conf.strategy, conf.placement.goal
        self.problems: list[str] = []  # for the log, kdqn status and kdqn doctor
        # A file in memory, since it holds passwords and must not outlive this process.
        self._snapshot = os.memfd_create("kdqn.conf")
        self._write_snapshot()

    @property
    def child_argv(self) -> list[str]:
        """Gives a child process this configuration, whatever has become of the files."""
        snapshot = f"/proc/{os.getpid()}/fd/{self._snapshot}"
        return [f"--config-file={snapshot}", *self._at_start.other_arguments]

    def _write_snapshot(self) -> None:
        values = self._at_start.values | {MODE: [self.mode], STRATEGY: [self.strategy]}
        content = self._at_start._replace(values=values).text().encode()
        os.pwrite(self._snapshot, content, 0)
        os.ftruncate(self._snapshot, len(content))

    def reload(self) -> None:
        """Parse afresh, so that a wrong edit leaves every setting as it was."""
        try:
            contents = options.read(self._argv)
            conf = options.parse(contents)
            if self._at_start.values and not contents.values:
                raise KdqnError("The configuration is empty")
        except KdqnError as error:
            self.problems = [f"The last reload changed nothing. {error}"]
            return
        self.problems = []
        if MODE in contents.values or conf.mode == "shadow":
            self.mode = conf.mode
        elif self.mode != conf.mode:
            self.problems.append("The mode stays shadow until the file says mode = active")
        self.strategy, self.goal = conf.strategy, conf.placement.goal
        self._write_snapshot()
        before, now = self._at_start.values, contents.values
        edited = {key for key in before.keys() | now.keys() if before.get(key) != now.get(key)}
        if waiting := sorted(edited - MUTABLE):
            listed = ", ".join(f"[{section}] {name}" for section, name in waiting)
            self.problems.append(f"Restart kdqn-daemon to apply {listed}")
