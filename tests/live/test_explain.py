"""Each kind of NoValidHost, brought about on the real Nova."""

from tests.live.driving import eventually, run, run_json
from tools.cloud import layout


def explained(server, *flags, **options):
    """Return the kind, the hosts that each limit left, and the advice."""
    record = run_json("kdqn", "explain", server, *flags, **options)
    assert not set(layout.HOSTS) & set(record["summary"].split())
    found = record["rejection"]
    left = {step["limit"]: step["hosts"] for step in found["hosts_left"]}
    return found["kind"], left, " ".join(found["would_help"])


def test_a_request_that_no_host_could_ever_take(servers, flavor, tmp_path):
    # b2 has 64 vCPUs to give, but one server may have no more than its 32 cores.
    servers.refused(flavor(40, 1), name="huge (1).x")
    (tmp_path / "none.conf").write_text(f"[DEFAULT]\nsocket_path = {tmp_path}/none.sock\n")
    for options in ({}, {"config_file": tmp_path / "none.conf"}):  # it needs no daemon
        kind, left, advice = explained("huge (1).x", **options)
        assert (kind, left) == ("too large", {"all": 6, "max_unit": 0})
        assert "more than 32 vCPUs" in advice


def test_a_group_a_zone_a_fragmented_cloud_and_a_full_one(daemon, servers, flavor, apart):
    half, quarter = flavor(1, 32), flavor(1, 16)
    for _ in range(4):
        servers.boot(half, apart, availability_zone="zone-a")
    kind, left, advice = explained(servers.refused("tiny", apart, availability_zone="zone-a"))
    assert (kind, left) == ("group", {"all": 6, "zone": 4, "anti-affinity": 0})
    assert "Without its zone, the hosts b1, b2 had room" in advice

    wide = flavor(1, 48)
    in_zone = servers.refused(wide, availability_zone="zone-a")
    filler = servers.boot(flavor(1, 240))
    kind, left, advice = explained(servers.refused(wide))
    assert (kind, left) == ("fragmented", {"all": 6, "VCPU": 6, "MEMORY_MB": 0})
    assert "Freeing 16 GB of memory on the host a" in advice

    for name in [half] * 5 + [quarter]:
        servers.boot(name)
    kind, left, _ = explained(servers.refused("small"))
    assert (kind, left["MEMORY_MB"]) == ("full", 0)

    # By now b2 is full too, but it had room at the time.
    kind, left, advice = explained(in_zone)
    assert (kind, left) == ("zone", {"all": 6, "zone": 4, "VCPU": 4, "MEMORY_MB": 0})
    assert "Without its zone, the host b2 had room" in advice

    servers.act(filler, "resize", {"flavorRef": flavor(1, 250)})
    eventually(lambda: daemon.rejections(filler))
    assert "could not be moved or resized" in run_json("kdqn", "explain", filler)["summary"]


def test_a_filter_that_we_cannot_see_into(servers, flavor):
    server = servers.refused(flavor(1, 1, specs={"capabilities:hypervisor_type": "none"}))
    kind, left, advice = explained(server)
    assert (kind, left["MEMORY_MB"]) == ("unseen", 6)
    assert "capabilities:hypervisor_type" in advice


def test_a_server_is_found_by_its_name_unless_another_shares_it(daemon, servers):
    server = servers.boot(name="web.1")
    servers.boot(name="web-1")
    record = run_json("kdqn", "explain", "web.1")
    assert (record["server"], record["rejection"]) == (server, None)
    assert record["summary"].startswith("The server web.1 was given the best of 6 hosts")
    twin = servers.boot(name="web.1")
    refusal = run("kdqn", "explain", "web.1", check=False).stderr
    assert server in refusal and twin in refusal
