"""export.json: what an export says beside its tables."""

import datetime
from pathlib import Path
from typing import Annotated, Literal

import pydantic

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text
from kdqn_daemon.fleet.host import Status
from kdqn_daemon.simulation import lifetimes

MAX_BYTES = 4 * 2**20

Seconds = Annotated[float, pydantic.Field(ge=0, le=lifetimes.MAX_SPAN_SECONDS)]


class Notes(pydantic.BaseModel):
    """Its seconds are those of the trace, and its lists name hosts."""

    version: Literal[1, 2] = 2
    exported: datetime.datetime
    now: Seconds
    takeover: Seconds
    since: pydantic.FiniteFloat | None = None
    rows: int = 0  # of the trace
    disabled: list[str] = []
    down: list[str] = []
    asleep: list[str] = []
    gaps: list[str] = []
    hazards: list[str] = []

    def status(self, host: str) -> Status:
        if host in self.down:
            return Status.DISABLED_AND_DOWN if host in self.disabled else Status.DOWN
        if host in self.disabled:
            return Status.DISABLED
        return Status.ASLEEP if host in self.asleep else Status.UP


def read(path: Path) -> Notes:
    try:
        return Notes.model_validate_json(text.read_text(path, MAX_BYTES).lstrip("\ufeff"))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise KdqnError(": ".join(map(str, [path, *first["loc"], first["msg"]]))) from None
