"""What a request does for each host. numba compiles it when this is imported.

On a few hundred hosts a numpy call costs far more than its arithmetic, and this would take 250.
"""

from kdqn_daemon.placement.compiled.describing import describe
from kdqn_daemon.placement.compiled.gathering import gather
from kdqn_daemon.placement.compiled.scoring import score
from kdqn_daemon.placement.compiled.surveying import survey

__all__ = ["describe", "gather", "score", "survey"]
