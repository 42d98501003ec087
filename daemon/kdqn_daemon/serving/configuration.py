"""The configuration in use, and what a reload may change of it."""

import difflib
import os
from collections.abc import Iterable

from oslo_config import cfg
from oslo_log import log

from kdqn_daemon import conf as options
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement import goals
from kdqn_daemon.serving import config_files
from kdqn_daemon.serving.config_files import Key

LOG = log.getLogger(__name__)
MODE = ("DEFAULT", "mode")
MUTABLE = {(group, o.dest) for group, opts in options.list_opts() for o in opts if o.mutable}


def _listed(keys: Iterable[Key]) -> str:
    return ", ".join(f"[{section}] {key}" for section, key in sorted(keys))


def _load(argv: list[str]) -> tuple[cfg.ConfigOpts, config_files.Contents]:
    conf = cfg.ConfigOpts()
    log.register_options(conf)
    options.load(argv, conf)
    try:
        if conf.placement.goal:
            goals.parse(conf.placement.goal)
    except KdqnError as error:
        raise KdqnError(f"Wrong option [placement] goal: {error}") from error
    return conf, config_files.read(argv, conf)


class Configuration:
    """Raises KdqnError if the daemon should not start."""

    def __init__(self, argv: list[str]) -> None:
        self._argv = argv
        self.conf, self._at_start = _load(argv)
        self.mode, self.strategy, self.goal = (
            self.conf.mode,
            self.conf.strategy,
            self.conf.placement.goal,
        )
        self._unknown = self._at_start.unknown
        if MODE not in self._at_start.values and (
            slips := [
                key for key in self._unknown if difflib.get_close_matches(key[1].lower(), ["mode"])
            ]
        ):
            raise KdqnError(f"{_listed(slips)} is no option. Did you mean [DEFAULT] mode?")
        self.problems = self._unknown_options()  # for the log, kdqn status and kdqn doctor
        # A file in memory, since it holds passwords and must not outlive this process.
        self._snapshot = os.memfd_create("kdqn.conf")
        self._write_snapshot()

    def _unknown_options(self) -> list[str]:
        return [f"Unknown options have no effect: {_listed(self._unknown)}"] * bool(self._unknown)

    @property
    def child_argv(self) -> list[str]:
        """Gives a child process this configuration, whatever has become of the files."""
        snapshot = f"/proc/{os.getpid()}/fd/{self._snapshot}"
        return [f"--config-file={snapshot}", *self._at_start.other_arguments]

    def _write_snapshot(self) -> None:
        reloaded = f"[DEFAULT]\nmode = {self.mode}\nstrategy = {self.strategy}\n"
        content = f"{self._at_start.text}\n{reloaded}".encode()
        os.pwrite(self._snapshot, content, 0)
        os.ftruncate(self._snapshot, len(content))

    def reload(self) -> None:
        """Parse afresh, so that a wrong edit leaves every setting as it was."""
        try:
            conf, contents = _load(self._argv)
            if new := contents.unknown - self._at_start.unknown:
                raise KdqnError(f"Unknown options: {_listed(new)}")
            if self._at_start.values and not contents.values:
                raise KdqnError("The configuration is empty")
        except KdqnError as error:
            self.problems = [f"The last reload changed nothing. {error}"]
            return
        self._unknown = contents.unknown
        self.problems = self._unknown_options()
        if MODE in contents.values or conf.mode == "shadow":
            self.mode = conf.mode
        elif self.mode != conf.mode:
            self.problems.append("The mode stays shadow until the file says mode = active")
        self.strategy, self.goal = conf.strategy, conf.placement.goal
        self._write_snapshot()
        before, now = self._at_start.values, contents.values
        edited = {key for key in before.keys() | now.keys() if before.get(key) != now.get(key)}
        if waiting := edited - MUTABLE - self._at_start.unknown:
            self.problems.append(f"Restart kdqn-daemon to apply {_listed(waiting)}")
