"""Our pages in real Horizon, in Chromium. KDQN_SCREENSHOTS names a folder for pictures of them."""

import os
import shutil
import time

import pytest
from playwright import sync_api
from playwright.sync_api import expect

from benchmarks import api_flood
from kdqn_daemon.store import moves as stored_moves
from tests.live import driving
from tests.live.driving import eventually, run_json
from tools import daemon_process
from tools.cloud import layout, services

HORIZON = layout.url("horizon")
HOSTILE = "<img src=x onerror=document.title=1>{$ 6*7 $}{{ 6*7 }}"
AS_SHOWN = HOSTILE.replace("$", "%")  # Horizon itself spoils the braces of its AngularJS
APPROVING = """
[DEFAULT]
strategy = sla
[hosts]
load_query = busy_share
load_label = node
load_interval = 2
[rebalancing]
mode = approve
least_gain = 0
interval = 2
moves_per_day = 1000
server_load_query = label_replace(vector(7.5), "uuid", "{busiest}", "", "")
"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(cloud):
    services.start("horizon")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
    services.stop("horizon")


@pytest.fixture
def log_in(browser):
    def page_of(user, path):
        page = browser.new_context(viewport={"width": 1400, "height": 900}).new_page()
        page.set_default_timeout(90_000)
        page.goto(f"{HORIZON}/auth/login/?next={path}")
        page.fill("#id_username", user)
        page.fill("#id_password", layout.PASSWORD)
        page.click("#loginBtn")
        page.wait_for_url(HORIZON + path)
        return page

    yield page_of
    for context in browser.contexts:
        context.close()


def picture(page, name):
    if folder := os.environ.get("KDQN_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def shows(page, path, selector, text):
    """The pages do not refresh themselves."""

    def check():
        page.goto(HORIZON + path)
        return page.locator(selector, has_text=text).count()

    eventually(check, 90, every=2)


@pytest.fixture
def hot(any_daemon, api, servers, scrape, busy_share):
    """Three servers on a1, which is overloaded, and a daemon that proposes to relieve it."""
    names = "web-1", HOSTILE, "db-1"
    ids, (gauge, port) = [servers.request("large", host="a1", name=n) for n in names], busy_share
    servers.hosts(ids)
    for host in layout.HOSTS:
        gauge.labels(host).set(0.99 if host == "a1" else 0.01)
    scrape(port)
    any_daemon.restart(APPROVING.format(busiest=ids[2]))
    api.restart()
    yield ids
    any_daemon.restore()
    with any_daemon.database().writing() as connection:
        connection.execute(stored_moves.MOVES.delete())  # a host's load counts from its last move


@pytest.mark.core
def test_an_admin_approves_the_plan_for_a_hot_host_and_a_reader_cannot(hot, servers, log_in):
    eventually(lambda: "proposed" in [e["state"] for e in run_json("kdqn", "rebalance", "list")])
    reader = log_in("reader", "/kdqn/")
    shows(reader, "/kdqn/", ".kdqn-tile.kdqn-hot", "a1")
    reader.goto(f"{HORIZON}/kdqn/work/")
    expect(reader.locator(".kdqn-plan").first).to_contain_text("Your role cannot approve it")
    assert not reader.get_by_role("button", name="Approve").count()
    picture(reader, "work-reader")

    admin = log_in("admin", "/kdqn/")
    expect(admin.locator(".kdqn-tile")).to_have_count(6)
    expect(admin.locator(".kdqn-tile.kdqn-hot")).to_contain_text(["a1"])
    picture(admin, "cloud")
    admin.click(".kdqn-tile.kdqn-hot")
    admin.wait_for_url(f"{HORIZON}/kdqn/hosts/a1")  # a click does not wait for the page to load
    names = admin.locator(".kdqn tbody td:first-child").all_inner_texts()
    assert names[:1] == ["db-1"], admin.locator(".kdqn").inner_text()
    assert AS_SHOWN in names and not admin.locator(".kdqn img").count()
    picture(admin, "host")

    admin.goto(f"{HORIZON}/kdqn/work/")
    plan = admin.locator(".kdqn-plan").first
    expect(plan).to_contain_text("a1 is overloaded")
    expect(plan.locator("tr", has_text="Overloaded hosts").locator("td")).to_have_text(
        ["Overloaded hosts", "1", "0"]
    )
    picture(admin, "work")
    # The button is only hidden from the reader. It is the API that refuses.
    address = plan.get_by_role("button", name="Approve").get_attribute("formaction")
    (csrf,) = [each["value"] for each in reader.context.cookies() if each["name"] == "csrftoken"]
    form = {"csrfmiddlewaretoken": csrf, "key": "a-readers-key"}
    assert "does not allow this" in reader.request.post(HORIZON + address, form=form).text()
    assert servers.hosts(hot) == ["a1"] * 3

    plan.get_by_label("Reason").fill(HOSTILE)
    plan.get_by_role("button", name="Approve").click()
    expect(admin.locator(".messages")).to_contain_text("is approved")
    eventually(lambda: servers.hosts(hot).count("a1") == 2)
    for page in (reader, admin):
        page.goto(f"{HORIZON}/kdqn/history/")
        row = page.locator("tr", has_text="rebalance approve").first.locator("td")
        subject = f"plan {address.split('/')[-2]}"
        expected = ["admin", "api", "rebalance approve", subject, AS_SHOWN, "done"]
        assert row.all_inner_texts()[1:] == expected
    picture(admin, "history")

    moved = next(id for id, host in zip(hot, servers.hosts(hot), strict=True) if host != "a1")
    admin.goto(f"{HORIZON}/admin/instances/{moved}/detail")
    admin.get_by_role("link", name="Why This Host").click()
    expect(admin.locator(".kdqn")).to_contain_text("to ease the load on its host")
    picture(admin, "why-admin")

    services.stop("kdqn-api")
    for name, path in {"cloud": "", "work": "work/", "history": "history/"}.items():
        admin.goto(f"{HORIZON}/kdqn/{path}")
        assert admin.locator(".kdqn").inner_text().strip().startswith("The kdqn API does not")
        picture(admin, f"down-{name}")


def test_a_member_reads_one_sentence_and_sees_no_host(daemon, api, log_in):
    api.restart()
    hers = driving.Servers(driving.login("ana"))
    try:
        server = hers.request("small", name="shop")
        eventually(lambda: "placed" in dict(daemon.events(server)))
        page = log_in("ana", f"/project/instances/{server}/")
        page.get_by_role("link", name="Why This Host").click()
        expect(page.locator(".kdqn")).to_have_text(api.get(f"/servers/{server}/summary"))
        assert not page.get_by_text("Scheduling").count()
        picture(page, "why-member")
        page.goto(f"{HORIZON}/kdqn/")
        assert not page.locator(".kdqn-tile").count()
    finally:
        hers.delete_all()


def test_the_progress_of_a_round(any_daemon, api, servers, patching, log_in):
    any_daemon.restart("[hosts]\nload_query =\n[maintenance]\nsettle_seconds = 1\n")
    api.restart()
    order = "kdqn", "--os-cloud", layout.CLOUD_NAME, "maintenance"
    driving.run(*order, "start", "a1", "a2", "--reason", "March kernel")
    page = log_in("reader", "/kdqn/work/")
    shows(page, "/kdqn/work/", "tr", "handed over")
    expect(page.locator(".kdqn")).to_contain_text("admin started it: March kernel")
    first = page.locator("tr", has_text="handed over").locator("td").first.inner_text()
    driving.run(*order, "cancel")
    driving.run(*order, "done", first)
    shows(page, "/kdqn/work/", "p", "Done: 1 of 2 hosts")
    picture(page, "round")


@pytest.mark.parametrize("count", [0, 1000])
def test_no_hosts_and_a_thousand(api, log_in, count):
    """A second daemon is given made-up hosts, and the API serves that one."""
    with daemon_process.running() as other:
        api_flood.fill(other, count)
        api.restart(api_flood.api_options(), other.config)
        page = log_in("reader", "/kdqn/")
        began = time.monotonic()
        page.reload()
        print(f"{count} hosts: {time.monotonic() - began:.1f} s")
        expect(page.locator(".kdqn-tile")).to_have_count(count)
        assert not page.locator(".kdqn .alert-danger").count()
        assert ("knows of no host" in page.locator(".kdqn").inner_text()) == (not count)
        picture(page, f"cloud-{count}")
