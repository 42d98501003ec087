"""The audit trail of what people order. The daemon's jobs record their own steps."""

import contextlib
import dataclasses
import functools
import inspect
import time
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec

from kdqn_daemon.actions.caller import LONGEST_PAGE, Caller, Id, Limit
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import audit
from kdqn_daemon.store.audit import Entry, Via

P = ParamSpec("P")


class Repeated(KdqnError):
    """An earlier order had the same key."""

    def __init__(self, earlier: Entry) -> None:
        super().__init__(
            f"The key of this order is that of entry {earlier.id} of the audit trail: "
            f"{earlier.action}, {earlier.outcome}"
        )
        self.earlier = earlier


def trail(
    caller: Caller, people: bool = False, limit: Limit = LONGEST_PAGE, marker: Id = 0
) -> list[Entry]:
    """List who or what did each thing, newest first. people leaves the daemon's steps out."""
    with caller.database.reading() as connection:
        return audit.latest(connection, limit, marker, people)


@contextlib.contextmanager
def recording(
    caller: Caller, action: str, subject: str = "", *, needs_database: bool = True
) -> Iterator[Entry]:
    """Record an order before it is carried out, and then how it ended.

    An order that needs no database goes ahead when that is down, with a note.
    """
    via = Via.API if caller.user_id else Via.COMMAND
    entry = Entry(time=time.time(), actor=caller.name, via=via, action=action, subject=subject)
    entry.actor_id, entry.reason, entry.outcome = caller.user_id, caller.reason, audit.BEGUN
    try:
        with caller.database.writing() as connection:
            if earlier := caller.key and audit.with_key(connection, caller.key):
                raise Repeated(earlier)
            audit.add(connection, entry, caller.key)
    except KdqnError as error:
        if needs_database:
            raise
        caller.notes.append(f"This is not in the audit trail. {error}")
        yield entry
        return
    key, faults = caller.key, len(caller.faults)
    try:
        yield entry
        if entry.outcome == audit.BEGUN:
            entry.outcome = " ".join(caller.faults[faults:]) or audit.DONE
    except BaseException as error:
        why = error if isinstance(error, KdqnError) else type(error).__name__
        entry.outcome, key = f"failed: {why}", None  # so that it may be tried again
        raise
    finally:
        try:
            with caller.database.writing() as connection:
                audit.finish(connection, entry, key)
        except KdqnError as error:
            caller.notes.append(f"The audit trail does not say how this ended. {error}")


def order(
    action: str,
) -> Callable[
    [Callable[Concatenate[Caller, P], str | None]], Callable[Concatenate[Caller, P], Entry]
]:
    """Have an action return its entry in the trail. What it returned is the entry's outcome."""

    def decorate(
        act: Callable[Concatenate[Caller, P], str | None],
    ) -> Callable[Concatenate[Caller, P], Entry]:
        signature = inspect.signature(act)

        def recorded(caller: Caller, /, *args: P.args, **kwargs: P.kwargs) -> Entry:
            _, *given = signature.bind(caller, *args, **kwargs).arguments.items()
            subject = _in_words(dict(given))
            try:
                with recording(caller, action, subject) as entry:
                    entry.outcome = act(caller, *args, **kwargs) or entry.outcome
            except Repeated as repeated:
                entry = repeated.earlier
                asked = action, subject[: audit.LONGEST_TEXT]
                if (entry.action, entry.subject) != asked or entry.outcome == audit.BEGUN:
                    raise
            return entry

        functools.update_wrapper(recorded, act)
        vars(recorded)["__signature__"] = signature.replace(return_annotation=Entry)
        return recorded

    return decorate


def _in_words(value: Any) -> str:
    """Return text such as "hosts kvm1 kvm2, force"."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return ", ".join(
            name if each is True else f"{name} {_in_words(each)}"
            for name, each in value.items()
            if each
        )
    return " ".join(value) if isinstance(value, list | tuple) else str(value)
