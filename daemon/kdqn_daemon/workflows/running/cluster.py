"""A Dask cluster as named workers, each of which is given one job at a time."""

import contextlib
import logging
import queue
import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cloudpickle
import dask
import distributed

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows.running import command

CONNECT_SECONDS = 10
LOOPBACK = "127.0.0.1"


class Worker(NamedTuple):
    address: str  # a worker that starts again has a new one, unless its port is fixed
    threads: int


class Tls(NamedTuple):
    ca: str
    certificate: str
    key: str


class Cluster:
    def __init__(self, client: distributed.Client, address: str) -> None:
        cloudpickle.register_pickle_by_value(command)  # so that workers need only Dask
        self._client, self.address = client, address
        self._futures: dict[str, distributed.Future] = {}
        self._ended: queue.SimpleQueue[distributed.Future] = queue.SimpleQueue()

    def workers(self) -> dict[str, Worker]:
        """Raises KdqnError if the scheduler is gone."""
        try:
            if self._client.status != "running":
                raise ConnectionError
            identity = self._client.sync(self._client.scheduler.identity, n_workers=-1)
        except OSError as error:
            raise KdqnError(f"Lost the Dask scheduler at {self.address}") from error
        return {
            str(worker["name"]): Worker(address, worker["nthreads"])
            for address, worker in identity["workers"].items()
        }

    def start(self, node: str, worker: Worker, job: command.Job) -> None:
        key = f"kdqn-{secrets.token_hex(8)}"
        try:
            future = self._client.submit(command.execute, job, key=key, workers=[worker.address])
        except distributed.client.ClosedClientError as error:
            raise KdqnError(f"Lost the Dask scheduler at {self.address}") from error
        self._futures[node] = future
        future.add_done_callback(self._ended.put)

    def forget(self, node: str) -> None:
        """Dask would keep the job, and run it when a worker came back at the same address."""
        if future := self._futures.pop(node, None):
            with contextlib.suppress(OSError):  # without a scheduler, its worker drops the job
                future.cancel()

    def wait(self, seconds: float) -> tuple[str, float, str] | None:
        """Return the node, the time taken and the fault of a job that has ended, if one does."""
        try:
            future = self._ended.get(timeout=seconds)
        except queue.Empty:
            return None
        node = next((node for node, each in self._futures.items() if each is future), None)
        if node is None:
            return None
        del self._futures[node]
        try:
            seconds, fault = future.result()
        except Exception as error:  # Dask's own, such as for a worker with another Python
            self.workers()
            return node, 0, f"failed in Dask: {error!r}"
        return node, seconds, fault


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Dask would log each lost worker at length; the run reports that itself."""
    for name in ("distributed", "tornado"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with dask.config.set({"distributed.comm.timeouts.connect": CONNECT_SECONDS}):
        yield


@contextlib.contextmanager
def embedded(names: Sequence[str]) -> Iterator[Cluster]:
    """A worker process for each name. Its keys are new, so no other user here can send it work."""
    security = distributed.Security.temporary()
    private = {"host": LOOPBACK, "protocol": "tls", "security": security, "dashboard": False}
    private["dashboard_address"] = f"{LOOPBACK}:0"
    options = private | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    with (
        _quiet(),
        distributed.SpecCluster(
            {name: {"cls": distributed.Nanny, "options": options} for name in names},
            {"cls": distributed.Scheduler, "options": private | {"port": 0}},
            security=security,
            silence_logs=logging.CRITICAL,
        ) as processes,
        distributed.Client(processes, set_as_default=False) as client,
    ):
        yield Cluster(client, processes.scheduler_address)


@contextlib.contextmanager
def remote(address: str, tls: Tls | None) -> Iterator[Cluster]:
    """Raises KdqnError if the scheduler cannot be reached."""
    security = tls and distributed.Security(
        require_encryption=True,
        tls_ca_file=tls.ca,
        tls_client_cert=tls.certificate,
        tls_client_key=tls.key,
    )
    with _quiet():
        try:
            client = distributed.Client(address, security=security, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = error.__cause__ or error
            raise KdqnError(f"Cannot reach the Dask scheduler at {address}: {cause}") from error
        with client:
            yield Cluster(client, address)
