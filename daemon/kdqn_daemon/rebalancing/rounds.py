"""A maintenance round, and where each of its hosts stands."""

import enum

import pydantic

from kdqn_daemon.rebalancing.waves import WaveLimits


class Stage(enum.StrEnum):
    """Each is stored before the step that it allows."""

    PENDING = "pending"
    DRAINING = "draining"
    EMPTY = "empty"  # it may be handed over, once
    HANDED_OVER = "handed over"
    RETURNING = "returning"  # its service may be enabled, once it reports
    DONE = "done"
    HELD_BACK = "held back"  # it could not be emptied, and is in service again
    FAILED = "failed"  # it stays out of service until the operator says that it is done


class RoundState(enum.StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    STOPPED = "stopped"  # by a failure
    CANCELLED = "cancelled"
    FINISHED = "finished"


UNDER_WAY = (Stage.DRAINING, Stage.EMPTY, Stage.HANDED_OVER, Stage.RETURNING)


class Member(pydantic.BaseModel):
    name: str
    service: str
    stage: Stage = Stage.PENDING
    since: float
    note: str = ""
    wave: int | None = None
    plans: int = 0  # of moves that were meant to empty it
    heartbeat: str | None = None  # its service's last report before it was handed back

    def enter(self, stage: Stage, now: float, note: str = "") -> None:
        self.stage, self.since, self.note, self.heartbeat = stage, now, note, None


class Round(pydantic.BaseModel):
    started: float
    limits: WaveLimits
    heeds_opt_outs: bool
    hosts: dict[str, Member]  # by UUID
    state: RoundState = RoundState.RUNNING
    note: str  # who or what put it in that state, and why

    def at(self, *stages: Stage) -> dict[str, Member]:
        return {uuid: member for uuid, member in self.hosts.items() if member.stage in stages}

    @property
    def is_open(self) -> bool:
        return self.state not in (RoundState.CANCELLED, RoundState.FINISHED)

    @property
    def is_active(self) -> bool:
        """Even a cancelled round sees its hosts back into service."""
        return self.is_open or bool(self.at(*UNDER_WAY))

    def fail(self, host: str, now: float, why: str) -> None:
        self.hosts[host].enter(Stage.FAILED, now, why)
        if self.is_open:
            self.state, self.note = RoundState.STOPPED, f"{self.hosts[host].name} failed: {why}"
