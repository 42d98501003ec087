"""The operator's own goal, which outlasts reloads and restarts.

It comes from [placement] goal or from kdqn goal, whichever changed last.
"""

import json
from pathlib import Path

from oslo_log import log

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.feedback import Feedback
from kdqn_daemon.placement.goals import Goal

LOG = log.getLogger(__name__)


class FixedGoal:
    def __init__(self, feedback: Feedback, state_path: str) -> None:
        self._feedback, self._file = feedback, Path(state_path, "goal.json")
        self._option: str | None = None

    def configure(self, option: str | None) -> None:
        """Take the value of [placement] goal, which must be valid."""
        self._option = option = option or None
        self._feedback.fixed = goals.parse(option) if option else None
        try:
            stored = json.loads(self._file.read_bytes())
            if stored["option"] == option:
                self._feedback.fixed = stored["weights"] and goals.from_weights(stored["weights"])
            else:
                self._file.unlink()
        except FileNotFoundError:
            pass
        except (OSError, ValueError, LookupError, TypeError, AttributeError, KdqnError) as error:
            LOG.error("Ignoring the goal in %s: %r. Set it again with kdqn goal", self._file, error)

    def set(self, goal: Goal | None) -> None:
        """Fix the goal, or with None free it. Raises KdqnError, and then changes nothing."""
        stored = {"option": self._option, "weights": goal and goal._asdict()}
        with text.replacing(self._file) as scratch:
            scratch.write_text(json.dumps(stored))
        self._feedback.fixed = goal
