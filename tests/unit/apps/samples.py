from pathlib import Path

from kdqn_daemon.apps.sites import Site

EXAMPLES = Path(__file__).parents[3] / "etc/kdqn/examples"


def site(name, price=1, **fields):
    prices = {"vcpu_hour": price, "memory_gb_hour": 0, "disk_gb_hour": 0, "traffic_gb": 0}
    usual = {"prices": prices, "watts_per_vcpu": 5, "pue": 1.2, "capacity": {"vcpus": 100}}
    usual |= {"latency_ms": 10, "bandwidth_mbps": 1000, "loss_percent": 0.1}
    return Site(name, **usual | {"availability_percent": 99.9} | fields)
