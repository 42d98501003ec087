import numpy as np
import pytest

from kdqn_daemon.capacity import refusal
from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.history import Flavor
from tests.unit.export_fixtures import export, fleet_of, history, host, server, stay

HOSTS = [
    host("kvm1", zone="east", aggregates=["ssd"], traits=["CUSTOM_FAST"]),
    host("kvm2", zone="west"),
]
APART = {"group": "g", "policy": "anti-affinity"}
TOGETHER = {"group": "g", "policy": "affinity"}
FULL, HALF = server(8, 1), server(5, 1)


@pytest.mark.parametrize(
    ("residents", "asked", "kind", "left", "advice"),
    [
        ({"kvm1": FULL, "kvm2": FULL}, server(2, 1), "full", [2, 0], "Freeing 2 vCPUs on"),
        ({"kvm1": HALF, "kvm2": HALF}, server(4, 1), "fragmented", [2, 0], "Freeing 1 vCPU on"),
        ({"kvm1": FULL}, server(1, 1, zone="east"), "zone", [2, 1, 0], "host kvm2 had room"),
        ({"kvm1": FULL}, server(1, 1, aggregate="ssd"), "aggregate", [2, 1, 0], "kvm2 had room"),
        ({}, server(1, 1, traits=("CUSTOM_NONE",)), "traits", [2, 0], "kvm1, kvm2 had room"),
        (
            {"kvm1": server(1, 1, **APART), "kvm2": FULL},
            server(1, 1, **APART),
            "group",
            [2, 1, 0],
            "Without its group's anti-affinity, the host kvm1",
        ),
        ({"kvm1": server(8, 1, **TOGETHER)}, server(1, 1, **TOGETHER), "group", [2, 1, 0], "kvm2"),
        ({}, server(1, 17), "too large", [2, 2, 0], "more than 16 GB of memory"),
        ({}, server(1, 1, extras={"VGPU": 1}), "too large", [2, 2, 2, 2, 0], "any VGPU"),
        ({}, server(1, 1), "unseen", [2, 2, 2, 2], "nova-scheduler's log"),
    ],
)
def test_each_kind_of_refusal(residents, asked, kind, left, advice):
    found = refusal.diagnose(fleet_of(HOSTS, **residents), asked)
    assert (found.kind, [step.hosts for step in found.steps]) == (kind, left)
    assert advice in " ".join(found.would_help)
    assert "kvm" not in found.reason and "ssd" not in found.reason


def test_a_host_that_is_out_of_service():
    fleet = fleet_of(HOSTS)
    fleet.disabled = {"kvm1", "kvm2"}
    found = refusal.diagnose(fleet, server(1, 1))
    assert found.kind == "disabled" and "Once back in service" in found.would_help[0]


def test_servers_that_were_asked_for_together_fail_together():
    found = refusal.diagnose(fleet_of(HOSTS), server(8, 1), count=3)
    assert (found.kind, found.would_help) == ("full", ["There was room for 2 of the 3."])


def test_a_zone_whose_hosts_are_all_too_small_is_not_fragmented():
    hosts = [host("a", zone="east"), host("b", zone="east"), host("c", 16)]
    found = refusal.diagnose(fleet_of(hosts, c=FULL), server(9, 1, zone="east"))
    assert found.kind == "too large"
    assert found.would_help == ["No host that it may use can give one server more than 8 vCPUs."]


def test_a_server_wider_than_a_numa_cell():
    fleet = fleet_of([HOSTS[0].with_numa_nodes(2)])
    found = refusal.diagnose(fleet, server(6, 1, numa_nodes=1))
    assert (found.kind, found.steps[-1].limit) == ("too large", fit.NUMA)
    assert "NUMA" in found.reason and "NUMA" in found.would_help[0]


def test_the_largest_smaller_flavor_that_fits_is_suggested():
    sizes = {"one": (1, 1), "three": (3, 1), "tall": (3, 8), "four": (4, 1)}
    flavors = [Flavor(name, server(*size)) for name, size in sizes.items()]
    found = refusal.diagnose(fleet_of(HOSTS, kvm1=HALF, kvm2=HALF), server(6, 2), 1, flavors)
    assert found.would_help[-1] == "The flavor three would have fitted."


@pytest.mark.parametrize("seed", range(40))
def test_only_a_request_that_fits_is_put_down_to_an_unseen_filter(seed):
    random = np.random.default_rng(seed)

    def drawn(**needs):
        return server(*random.integers(1, 10, 2).tolist(), **needs, **(APART if seed % 2 else {}))

    fleet = fleet_of(HOSTS, kvm1=drawn())
    asked = drawn(zone=str(random.choice(["", "east", "west", "gone"])))
    found, fitting = refusal.diagnose(fleet, asked), fit.hosts(fleet, asked).sum()
    assert (found.kind == "unseen", found.steps[-1].hosts) == (fitting > 0, fitting)
    assert found.would_help


def test_the_command_sets_a_failed_boot_against_the_cloud_of_its_moment(kdqn, tmp_path):
    stays = [
        stay(server(8, 1, "gone since"), "kvm1", 9, days=5),
        stay(server(1, 1, "failed", zone="east"), "", 6),
    ]
    folder = export(tmp_path, history(HOSTS, stays, gaps=["The moon is unknown."]))
    output, errors = kdqn("explain", "failed", "--export", folder, "-f", "value")
    assert output.startswith("The server failed could not be started, because the zone east had")
    assert "The moon is unknown." in errors
    assert "no failed boot" in kdqn("explain", "gone since", "--export", folder, status=1)[1]
