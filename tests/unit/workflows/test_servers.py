import math
from unittest import mock

import pytest
from openstack.compute.v2.server import Server

from kdqn_daemon.cloud import workflow_nodes
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.workflows.nodes import Node


def cloud_with(*rows):
    cloud = mock.Mock()
    cloud.compute.servers.return_value = [
        Server(id=f"id{i}", name=name, status=status, flavor={"vcpus": vcpus})
        for i, (name, status, vcpus) in enumerate(rows)
    ]
    return cloud


def test_only_running_servers_become_nodes_and_namesakes_are_told_apart(caplog):
    cloud = cloud_with(("w", "ACTIVE", 1), ("w", "ACTIVE", 3), ("off", "SHUTOFF", 8))
    found = workflow_nodes.by_tag(cloud, "batch", 50)
    assert found == [Node("w-id0", math.log(2), 50), Node("w-id1", math.log(4), 50)]
    assert "'off', which is SHUTOFF" in caplog.text


@pytest.mark.parametrize(("tag", "cause"), [("batch", "No server with the tag"), ("", "is empty")])
def test_a_tag_that_selects_nothing_is_refused(tag, cause):
    with pytest.raises(CloudError, match=cause):
        workflow_nodes.by_tag(cloud_with(("off", "SHUTOFF", 8)), tag, 10)
