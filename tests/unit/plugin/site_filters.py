"""Filters as a site might write them."""

import zlib

from nova.scheduler import filters


def draw(host, salt):
    return zlib.crc32(f"{salt}{host.host}".encode()) % 100


class Licensed(filters.BaseHostFilter):
    """Refuses the share of hosts that the flavor names, and changes the limits of the others."""

    run_filter_once_per_request = True

    def host_passes(self, host, spec):
        host.limits["vcpu"] = host.limits.get("vcpu", 0) + 1
        return draw(host, "licence") >= int(spec.flavor.extra_specs.get("site:refused", 0))


class SecondPath(filters.BaseHostFilter):
    """Takes away a host's first candidate, which for some is the only one."""

    run_filter_once_per_request = True

    def host_passes(self, host, spec):
        if draw(host, "path") < 30:
            del host.allocation_candidates[:1]
        return True


class BetterHalf(filters.BaseHostFilter):
    run_filter_once_per_request = True

    def filter_all(self, hosts, spec):
        return sorted(hosts, key=lambda host: draw(host, "half"))[: (len(hosts) + 1) // 2]


class Watching(filters.BaseHostFilter):
    """Refuses hosts that are named "bad", and raises on those named "odd"."""

    seen: list  # a test sets it

    def host_passes(self, host, spec):
        self.seen.append(host.host)
        if host.host.startswith("odd"):
            raise RuntimeError("no such rack")
        return not host.host.startswith("bad")


def all_filters():
    return [Licensed, SecondPath, BetterHalf, Watching]
