"""Where a command's actions run: in this process, or behind a cloud's API."""

import argparse
import contextlib
import getpass
import os
import uuid
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

from kdqn_daemon.cli import base, cloud_arguments
from kdqn_daemon.errors import KdqnError

if TYPE_CHECKING:
    from openstack.connection import Connection

    from kdqn_daemon.actions.caller import Caller
    from kdqn_daemon.actions.sources import Source
    from kdqn_daemon.api.client import Client
    from kdqn_daemon.fleet.history import History

P = ParamSpec("P")
T = TypeVar("T")


class Backend(Protocol):
    def call(
        self, action: "Callable[Concatenate[Caller, P], T]", /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Print the action's notes, and keep its faults for the end of the command."""


class _Local:
    def __init__(self, args: argparse.Namespace, source: "Source") -> None:
        self._args, self._source = args, source

    def call(
        self, action: "Callable[Concatenate[Caller, P], T]", /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with _calling(self._args, self._source) as caller:
            return action(caller, *args, **kwargs)


class _Remote:
    def __init__(self, args: argparse.Namespace, client: "Client") -> None:
        self._args, self._client = args, client

    def call(
        self, action: "Callable[Concatenate[Caller, P], T]", /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        answer = self._client.ask(action, args, kwargs, getattr(self._args, "reason", ""))
        cloud_arguments.tell(answer.notes)
        self._args.faults += answer.faults
        return answer.result


@contextlib.contextmanager
def _calling(args: argparse.Namespace, source: "Source") -> "Iterator[Caller]":
    from kdqn_daemon.actions.caller import Caller

    # Only root's word for who ran sudo counts. A container may have an account with no name.
    user = os.environ.get("SUDO_USER") if os.geteuid() == 0 else None
    with contextlib.suppress(KeyError, OSError):
        user = user or getpass.getuser()
    name, reason = user or f"uid {os.geteuid()}", getattr(args, "reason", "")
    caller = Caller(source, name, reason=reason, faults=args.faults)
    try:
        yield caller
    finally:
        cloud_arguments.tell(caller.notes)


@contextlib.contextmanager
def recording(
    args: argparse.Namespace, action: str, subject: str, *, needs_database: bool = True
) -> "Iterator[Caller]":
    """Put an order that only a controller can carry out in the audit trail."""
    from kdqn_daemon.actions import audit, sources

    with (
        _calling(args, sources.Source(base.load_config(args))) as caller,
        audit.recording(caller, action, subject, needs_database=needs_database),
    ):
        yield caller


def _login(args: argparse.Namespace) -> "Connection | None":
    if args.os_cloud and not args.login:
        from kdqn_daemon.cloud import connection

        args.login = connection.from_clouds_yaml(args.os_cloud)
    return args.login


def api(args: argparse.Namespace) -> Backend | None:
    """Return the API of the cloud that the user names, if its catalog lists one."""
    if args.config_file or not (login := _login(args)):
        return None
    from kdqn_daemon.api.client import Client

    client = Client.in_catalog(login)
    return _Remote(args, client) if client else None


def of_daemon(args: argparse.Namespace) -> Backend:
    """For the actions that need the daemon or its database."""
    if found := api(args):
        return found
    if args.login and not args.config_file:
        raise KdqnError("That cloud's catalog lists no kdqn API. Run kdqn on a controller.")
    from kdqn_daemon.actions import sources

    return _Local(args, sources.Source(base.load_config(args)))


def of_cloud(args: argparse.Namespace) -> Backend:
    """For the actions that can do without a daemon, by reading the cloud or an export of it."""
    if folder := getattr(args, "export", None):
        from kdqn_daemon.simulation import exports

        if args.os_cloud:
            raise KdqnError("Give --export or --os-cloud, but not both")
        return of_history(args, exports.read_history(folder))
    if found := api(args):
        return found
    from kdqn_daemon.actions import sources

    conf = cloud_arguments.optional_config(args)
    return _Local(args, sources.Live(conf, lambda: cloud_arguments.connect(args, conf)))


def of_history(args: argparse.Namespace, history: "History") -> Backend:
    from kdqn_daemon.actions import sources

    return _Local(args, sources.Exported(cloud_arguments.optional_config(args), history))


def of_records(args: argparse.Namespace) -> Backend:
    """For the actions that read the daemon's records, and the cloud too if there is a login."""
    from kdqn_daemon.actions import sources
    from kdqn_daemon.cloud import connection

    if args.os_cloud or args.login:
        return of_cloud(args)
    conf = base.load_config(args)
    if connection.is_configured(conf) or os.environ.keys() & {"OS_CLOUD", "OS_AUTH_URL"}:
        return _Local(args, sources.Live(conf, lambda: cloud_arguments.connect(args, conf)))
    return _Local(args, sources.Source(conf))


def own_server(args: argparse.Namespace, name: str) -> uuid.UUID:
    """Look a name up among the servers of the user's own project."""
    from kdqn_daemon.cloud import connection

    with contextlib.suppress(ValueError):
        return uuid.UUID(name)
    with connection.translating(f"find the server {name!r}"):
        return uuid.UUID(args.login.compute.find_server(name, ignore_missing=False).id)
