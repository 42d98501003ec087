import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.outcomes import Sighting
from kdqn_daemon.simulation import past

FLEET = [HostFacts(name, name, 8, resources.plain(16, 32768, 100)) for name in "ab"]


def test_history_becomes_a_case_in_which_a_gap_is_not_idleness():
    def server(name, started, ended=None, node="a", **fields):
        return Sighting(name, 0, "p", resources.plain(1, 512, 1), node, started, ended, **fields)

    history = [
        server("new", 3700, node="a host since removed"),
        server("ancient", 10, ended=3500),
        server("gone before", 10, ended=20),
        server("never ran", 3100, ended=3200, launched=False),
    ]
    case = past.case_of(FLEET, history, 3000, [(3000, {"a": 0.2}), (3600, {"a": 0.4, "b": 0.9})])
    assert case.trace.names.tolist() == ["ancient", "new"]
    assert (case.trace.start.tolist(), case.trace.end.tolist()) == ([0, 700], [500, np.inf])
    assert case.trace.series.tolist() == [0, 2]
    assert np.allclose(case.usage, [[0.2, 0.9, 0.5], [0.3, 0.9, 0.5], [0.4, 0.9, 0.5]])


def test_history_keeps_the_devices_that_some_host_has():
    fleet = [*FLEET, HostFacts("c", "c", 8, resources.plain(16, 32768, 100) | {"VGPU": 2})]
    asked = resources.plain(1, 512, 1) | {"VGPU": 1, "CUSTOM_GONE": 1}
    case = past.case_of(fleet, [Sighting("gpu", 0, "p", asked, "c", 10)], 0)
    assert case.trace.needs[0].extras == (("VGPU", 1),)
