import pytest

from kdqn_daemon.errors import KdqnError
from tests.unit.worker_fixtures import make_context


def test_a_leader_whose_lock_was_lost_unawares_stands_down(tmp_path):
    # Each holds a lock of its own, as after a restart of MariaDB.
    old, new = (
        make_context(tmp_path, f"[coordination]\nbackend_url = file://{tmp_path}/{name}").leadership
        for name in ("before", "after")
    )
    old.campaign()
    assert old.leads()
    new.campaign()
    assert (old.leads(), new.leads()) == (False, True)
    assert old.campaign().startswith("another daemon")
    new.resign()


@pytest.mark.parametrize(
    "option",
    [
        "[database]\nconnection = mysql+pymysql://kdqn:hun%2Fter%232@localhost/kdqn?unix_socket={}",
        "[database]\nconnection = mysql+pymysql://kdqn:hun/ter#2@localhost/kdqn?unix_socket={}",
        "[database]\nconnection = mysql+pymysql://kdqn:hun@ter2@localhost/kdqn?unix_socket={}",
        "[coordination]\nbackend_url = mysql://kdqn:hun/ter2@localhost/kdqn?unix_socket={}",
        "[coordination]\nbackend_url = mysql://kdqn:hun#ter2@localhost/kdqn?unix_socket={}",
        "[coordination]\nbackend_url = pigeon://kdqn:hunter2@localhost/kdqn?unix_socket={}",
    ],
)
def test_no_error_quotes_any_part_of_a_password(tmp_path, option):
    with pytest.raises(KdqnError) as raised:
        make_context(tmp_path, option.format(tmp_path / "absent")).leadership.campaign()
    message = str(raised.value).replace(str(tmp_path), "")
    assert "hun" not in message and "ter" not in message
