"""Doctor's lines for a site, and what Nova's real classes make of them."""

import json
import re

import pytest

from tests.unit.deployment import real_scheduler
from tests.unit.doctor.conftest import EXAMPLE

SITE_PACKAGE = """
from nova.scheduler import filters, weights

class LeaseFilter(filters.BaseHostFilter):
    pass

class NearestFilter(filters.BaseHostFilter):
    def filter_all(self, hosts, spec):
        return hosts[:10]

class RetiringWeigher(weights.BaseHostWeigher):
    def weight_multiplier(self, host_state):
        return 150
    def _weigh_object(self, host_state, spec):
        return 0

class BrokenWeigher(RetiringWeigher):
    def __init__(self):
        raise ValueError("no licence")
"""
USUAL = ["ComputeFilter", "ComputeCapabilitiesFilter", "ImagePropertiesFilter"]
USUAL += ["ServerGroupAntiAffinityFilter", "ServerGroupAffinityFilter"]
OWN_WEIGHER = "weight_classes = nova.scheduler.weights.all_weighers,ours.RetiringWeigher\n"
KOLLA = f"""[DEFAULT]
state_path = /var/lib/nova
[filter_scheduler]
available_filters = nova.scheduler.filters.all_filters
available_filters = ours.LeaseFilter
enabled_filters = {",".join(USUAL)},LeaseFilter
{OWN_WEIGHER}
[oslo_messaging_notifications]
driver = noop
"""
DEVSTACK = f"""
[filter_scheduler]
track_instance_changes = False
enabled_filters = AvailabilityZoneFilter,{", ".join(USUAL)},SameHostFilter,DifferentHostFilter
"""
ISOLATING = (
    "[filter_scheduler]\nenabled_filters = NUMATopologyFilter,AggregateMultiTenancyIsolation\n"
)


@pytest.fixture
def site(with_nova, tmp_path):
    (tmp_path / "ours.py").write_text(SITE_PACKAGE)
    return with_nova


def problems(output, result="fault"):
    return [row["problem"] for row in json.loads(output) if row["result"] == result]


@pytest.mark.parametrize(
    ("texts", "filters", "weighers"),
    [
        pytest.param([""], USUAL, [], id="stock"),
        pytest.param([KOLLA], [*USUAL, "LeaseFilter"], ["RetiringWeigher"], id="kolla"),
        pytest.param(
            [DEVSTACK], [*USUAL, "SameHostFilter", "DifferentHostFilter"], [], id="devstack"
        ),
        pytest.param(
            [KOLLA, EXAMPLE.read_text()],
            [*USUAL, "LeaseFilter"],
            ["RetiringWeigher"],
            id="overridden",
        ),
    ],
)
def test_the_lines_start_a_scheduler_with_all_that_the_site_had(
    site, tmp_path, texts, filters, weighers
):
    status, advice, _ = site.run(*texts, flags=["--lines"])
    assert status == 0
    # As the docs say, and as kolla merges an override: each option replaces the old one.
    rest = re.sub(r"(?m)^(available_filters|enabled_filters|weight_classes) .*", "", texts[0])
    (tmp_path / "advised.conf").write_text(f"{rest}\n{advice}")
    found_filters, found_weighers = real_scheduler.start(tmp_path / "advised.conf")
    assert found_filters == ["KdqnFilter", *filters]
    assert found_weighers[-len(weighers) - 1 :] == [*weighers, "KdqnWeigher"]
    assert found_weighers.count("RAMWeigher") == 1


def test_the_table_ends_with_the_lines_and_json_holds_them(doctor):
    wanted = "\n".join(re.findall(r"(?m)^(?:\[filter|\w+_filters|weight_).*", EXAMPLE.read_text()))
    assert doctor.run("")[1].endswith(f"\n{wanted}\n")
    assert {row["fix"] for row in doctor(base="")[1]} == {wanted}


def test_a_filter_that_nova_has_removed_is_named(doctor):
    status, output, _ = doctor.run(DEVSTACK, flags=["-f", "json"])
    assert status == 1
    assert "Nova has removed AvailabilityZoneFilter" in problems(output)[0]


@pytest.mark.parametrize(
    "texts",
    [(ISOLATING, EXAMPLE.read_text()), (ISOLATING + EXAMPLE.read_text(),)],
    ids=["later", "same"],
)
def test_filters_that_our_lines_dropped_are_named_and_restored(doctor, texts):
    status, output, _ = doctor.run(*texts, flags=["-f", "json"])
    (row,) = [row for row in json.loads(output) if row["check"] == "nothing dropped"]
    assert (status, row["result"]) == (1, "fault")
    assert row["problem"].startswith(str(doctor.files[-1]))
    assert row["problem"].endswith("drops NUMATopologyFilter, AggregateMultiTenancyIsolation")
    assert ",NUMATopologyFilter,AggregateMultiTenancyIsolation\n" in row["fix"]


def test_a_sites_own_override_is_respected(doctor):
    later = "[filter_scheduler]\nenabled_filters = ComputeFilter\n"
    _, output, _ = doctor.run(ISOLATING, later, flags=["-f", "json"])
    assert "drops NUMATopologyFilter" in problems(output, "warning")[0]
    assert r"\nenabled_filters = KdqnFilter,ComputeFilter\n" in output


def test_ours_goes_after_a_filter_that_judges_the_whole_list(site):
    _, rows = site.rows(
        "[filter_scheduler]\navailable_filters = ours.NearestFilter\n"
        "enabled_filters = KdqnFilter,ComputeFilter,NearestFilter,NUMATopologyFilter\n"
    )
    (row,) = [row for row in rows if row["check"] == "filter order"]
    assert row["problem"].startswith("NearestFilter judges the whole list")
    assert "= ComputeFilter,NearestFilter,KdqnFilter,NUMATopologyFilter\n" in row["fix"]


def test_no_lines_are_given_while_a_class_does_not_load(site):
    status, output, errors = site.run(
        "[filter_scheduler]\navailable_filters = absent.Filter\n"
        "enabled_filters = NumaTopologyFilter,NUMATopologyFiltre\n"
        "weight_classes = ours.BrokenWeigher\n",
        flags=["--lines"],
    )
    assert (status, output) == (1, "")
    assert "cannot load absent.Filter (ModuleNotFoundError" in errors
    assert "cannot load ours.BrokenWeigher (ValueError: no licence)" in errors
    assert "gives NumaTopologyFilter" in errors
    assert "Did you mean NUMATopologyFilter?" in errors


def test_no_lines_are_given_unchecked(doctor):
    status, output, errors = doctor.run("", flags=["--lines"])
    assert (status, output) == (1, "")
    assert "--nova-python" in errors


def operator_weighers(rows):
    (row,) = [row for row in rows if row["problem"].startswith("The last word")]
    assert "no say" in row["problem"] and "replaced_weighers" in row["fix"]
    return re.findall(r"\w+Weigher", row["problem"])


def test_a_sites_weigher_and_a_raised_one_keep_the_last_word(doctor):
    own = OWN_WEIGHER.replace("\n", ",nova_kdqn.weighers.all_weighers\n")
    status, rows = doctor.rows(f"[filter_scheduler]\n{own}image_props_weight_multiplier = 500\n")
    assert status == 0
    assert operator_weighers(rows) == ["ImagePropertiesWeigher", "RetiringWeigher"]


def test_a_sites_weigher_that_is_replaced_must_not_outvote_the_ranking(site):
    own = OWN_WEIGHER.replace("\n", ",nova_kdqn.weighers.all_weighers\n")
    _, rows = site.rows(
        f"[filter_scheduler]\n{own}[kdqn]\nreplaced_weighers = RetiringWeigher,Other\n"
    )
    said = {row["problem"].split()[2]: row for row in rows if row["problem"]}
    assert "RAMWeigher, RetiringWeigher" in said["replaces"]["problem"]
    assert said["names"]["problem"].startswith("[kdqn] replaced_weighers names Other")
    (fault,) = [row for row in rows if row["result"] == "fault"]
    assert "add up to 156" in fault["problem"]
    assert fault["fix"].startswith("Lower the multiplier of RetiringWeigher")
