import dataclasses
import re
import time
import types

from kdqn_daemon.cli.main import main
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import Rejection
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.outcomes import Event
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.placement.goals import AUTO_GOALS
from kdqn_daemon.report import answer, steps
from kdqn_daemon.simulation import cases, replay, rules, workload
from kdqn_daemon.store import decisions, models, scaling, servers
from tests import histories
from tests.unit.export_fixtures import export, spread_cloud
from tests.unit.worker_fixtures import decision, make_context

HOSTILE = '"><script>alert(1)</script>'


def report(folder, *flags):
    assert main(["report", "--out", str(folder / "report.html"), *map(str, flags)]) == 0
    return (folder / "report.html").read_text()


def test_a_replays_page_has_its_figures_stands_alone_and_keeps_names_as_text(tmp_path):
    case = workload.generate(1, hosts=6, days=0.5)
    fleet = [dataclasses.replace(case.fleet[0], name=HOSTILE), *case.fleet[1:]]
    cases.write_fleet(tmp_path / "fleet.csv", fleet)
    cases.write_trace(tmp_path / "trace.csv", case.trace)
    page = report(tmp_path, "--fleet", tmp_path / "fleet.csv", "--trace", tmp_path / "trace.csv")
    case = cases.read_case(tmp_path / "fleet.csv", tmp_path / "trace.csv").shuffled(0)
    stock = replay.replay(case, rules.Fixed(case, rules.STOCK)).metrics
    assert f"from {stock.imbalance:.3f}" in page
    assert (page.count("<svg"), page.count("<span title=")) == (2, 12)
    assert "<script" not in page and "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="[^#]', page)


def test_the_daemons_page_counts_agreement_and_lists_models_and_groups(tmp_path):
    context, now = make_context(tmp_path), time.time()
    config = "--config-file", tmp_path / "kdqn.conf"
    with context.database.writing() as connection:
        scaling.keep_groups(connection, [HOSTILE])
    assert "No servers or hosts are recorded" in report(tmp_path, *config)

    shadow = {"time": now - 9, "mode": "shadow", "goal": AUTO_GOALS["slack"]._asdict()}
    records = [decision(n + 1, f"s{n}", **shadow) for n in range(5)]
    with context.database.writing() as connection:
        facts = (Host(name, name, 32, resources.plain(32, 65536, 100)) for name in "ab")
        histories.store(connection, histories.lives(60, 1, now, [(2, 4096, 1)]), list(facts))
        servers.record(connection, [Event(f"s{n}", "placed", now, "abbb"[n]) for n in range(4)])
        decisions.add(connection, "run", records)
        models.add(connection, models.Entry("feedbead", now, "rival", 9, 9, 0.5, True), b"")
    page = report(tmp_path, *config)
    assert "In shadow mode: 1 of 4 (25%)" in page
    assert "Rejected vCPUs" in page and "feedbead" in page
    assert "<script" not in page and "&lt;script&gt;" in page


def test_a_disabled_host_still_gives_room_to_the_servers_that_ran_on_it(tmp_path):
    with make_context(tmp_path).database.writing() as connection:
        histories.store_a_cloud_with_a_disabled_host(connection)
    page = report(tmp_path, "--config-file", tmp_path / "kdqn.conf")
    assert re.search("Rejected vCPUs.*>0.00%, from 0.00%", page)


def test_the_daemons_page_counts_the_boots_that_found_no_host(tmp_path):
    context, now = make_context(tmp_path, "mode = shadow"), time.time()
    failed = [Rejection(Server(f"s{n}", resources.plain(16, 512, 1)), now - 60) for n in range(3)]
    with context.database.writing() as connection:
        histories.store_a_cloud_with_a_disabled_host(connection, failed)
    page = report(tmp_path, "--config-file", tmp_path / "kdqn.conf")
    assert "Really, 3 VMs found no host (75.00%)." in page
    assert "Verdict on going active: too early to say" in page


def test_an_exports_page_claims_no_saving_from_placing_old_servers_afresh(tmp_path):
    page = report(tmp_path, "--export", export(tmp_path, spread_cloud()), "--strategy", "energy")
    assert re.search('Energy<strong class="same">', page)
    for words in ("What really happened", "no clear gain", "95% interval", "The moon is unknown."):
        assert words in page


def test_the_page_opens_with_what_sleep_saves_and_the_first_step_toward_it(tmp_path):
    page = report(tmp_path, "--export", export(tmp_path, spread_cloud(2)), "--strategy", "energy")
    opening = page.partition("<h2>The hosts")[0]
    assert re.search(r"placement, moves and sleep in place of.*takes \d+% less energy", opening)
    assert "Next step: placement" in opening
    assert "[DEFAULT]\nmode = active\nstrategy = energy" in opening
    assert 'class="asleep"' in page and "could not be evacuated" in page


def test_the_next_step_is_the_first_that_is_off_on_the_way_to_the_best():
    def step(title, kwh, rejected):
        found = {"powered_kwh": kwh, "saved_kwh": 100 - kwh, "rejected_pct": rejected}
        return answer.Step(title, None, found | {"hosts_in_use": 9, "rejected_vms": 0}, title)

    found = [step("stock", 100, 1), step("place", 100, 1), step("move", 100, 0.5)]
    for rejected, taken, wanted in [(0.55, ["place", "move"], "sleep"), (0.7, ["place"], "move")]:
        ladder = [*found, step("sleep", 80, rejected)]
        assert answer.advice(ladder, answer.best(ladder, 0.1), frozenset(taken)).title == wanted
        assert answer.best(ladder, 0.1).title == wanted
    assert answer.advice(found[:2], answer.best(found[:2], 0.1), frozenset()).title == "none"


def test_a_step_that_is_not_advised_is_named_with_its_price():
    def step(section, kwh, boots):
        found = {"powered_kwh": kwh, "saved_kwh": 100 - kwh, "rejected_pct": boots / 10}
        return answer.Step("", None, found | {"hosts_in_use": 9, "rejected_vms": boots}, section)

    found = [step("", 100, 20), step("DEFAULT", 110, 0), step("power", 88, 4)]
    best = answer.best(found, 0.1)
    assert answer.way_in_words(found, best) == "placement"
    assert answer.in_words(best, found[0]).endswith("takes 10% more energy to run them")
    (declined,) = answer.declined(found, best)
    assert declined.startswith("With sleep too, it takes 20% less energy, and rejects 4 more boots")


def test_moves_a_day_never_pass_the_budget():
    moved = types.SimpleNamespace(moves=4 * 200, times=range(int(3.8 * 288)))
    assert steps.moves_a_day(moved) == 200
