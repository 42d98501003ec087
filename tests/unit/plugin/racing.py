"""Concurrent requests through Nova's own SchedulerManager._schedule, with shared claims."""

import copy
import threading
import uuid
from unittest import mock

import numpy as np
from nova import exception
from nova.scheduler import manager

from nova_kdqn.conf import CONF
from tools.nova_handlers import Manager, request_spec


class Race:
    """Every request sees the hosts as they were at the start, as if the database lagged.

    Requests take turns claim by claim, in an order that the seed sets.
    """

    def __init__(self, hosts, seed):
        self.hosts, self._random = hosts, np.random.default_rng(seed)
        self.free = {h.uuid: np.array([h.vcpus_total - h.vcpus_used, h.free_ram_mb]) for h in hosts}
        self.lost_claims = 0
        self.failures = []  # for each failed request, the hosts that had room when it failed
        self._claims, self._turns, self._returned = {}, {}, threading.Semaphore(0)
        self._local = threading.local()

    def with_room(self, size):
        return [host for host in self.hosts if (self.free[host.uuid] >= size[:2]).all()]

    def run(self, nova, requests):
        """Each request is a socket, a size and a count. Returns its selections, or None."""
        results = [None] * len(requests)
        offered = [self.with_room(size) for _, size, _ in requests]

        def schedule(number):
            self._local.number, (_, size, count) = number, requests[number]
            self._turns[number].acquire()
            try:
                results[number] = self._schedule(nova, offered[number], size, count)
            except exception.NoValidHost:
                pass
            except BaseException as error:
                results[number] = error
            del self._turns[number]
            self._returned.release()

        self._turns = {number: threading.Semaphore(0) for number in range(len(requests))}
        with mock.patch.object(manager.utils, "claim_resources", self._claim):
            for number in range(len(requests)):
                threading.Thread(target=schedule, args=[number], daemon=True).start()
            while self._turns:
                number = self._random.choice(list(self._turns))
                CONF.set_override("socket_path", requests[number][0], "kdqn")  # its controller's
                self._turns[number].release()
                self._returned.acquire()
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return results

    def _schedule(self, nova, offered, size, count):
        scheduler, self._local.refused = Manager(nova), set()
        scheduler._get_all_host_states = lambda *_: map(copy.copy, offered)
        ensure = scheduler._ensure_sufficient_hosts

        def note_failure(context, hosts, required, claimed=None):
            if len(hosts) < required:
                # Room that a failed batch freed after we were refused is lost to stock Nova too.
                untried = [host for host in offered if host.uuid not in self._local.refused]
                self.failures.append([host for host in self.with_room(size) if host in untried])
            ensure(context, hosts, required, claimed)

        scheduler._ensure_sufficient_hosts = note_failure
        scheduler._cleanup_allocations = self._release
        resources = {"VCPU": size.vcpus, "MEMORY_MB": size.memory_mb}
        claims = {h.uuid: [{"allocations": {h.uuid: {"resources": resources}}}] for h in offered}
        spec = request_spec(size, num_instances=count)
        servers = [str(uuid.uuid4()) for _ in range(count)]
        return scheduler._schedule(mock.Mock(), spec, servers, claims, {}, "1.36", True)

    def _claim(self, context, client, spec, server, claim, **_):
        self._returned.release()
        self._turns[self._local.number].acquire()
        ((host, wanted),) = claim["allocations"].items()
        amounts = np.array(list(wanted["resources"].values()))
        if (self.free[host] < amounts).any():
            self.lost_claims += 1
            self._local.refused.add(host)
            return False
        self._local.refused.clear()
        self.free[host] -= amounts
        self._claims[server] = host, amounts
        return True

    def _release(self, context, servers):
        for host, amounts in map(self._claims.pop, servers):
            self.free[host] += amounts
