import subprocess

import pytest

from tools.daemon_process import PROGRAMS

KEYSTONE = "[keystone_authtoken]\nwww_authenticate_uri = http://127.0.0.1:1\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "off until [keystone_authtoken] is configured"),
        (f"{KEYSTONE}token_cache_time = long", "token_cache_time"),
        (f"{KEYSTONE}[oslo_policy]\npolicy_file = /no/policy.yaml", "there is no /no/policy.yaml"),
    ],
)
def test_it_does_not_start_without_keystone_or_with_a_slip(tmp_path, options, words):
    (file := tmp_path / "kdqn.conf").write_text(f"[DEFAULT]\nstate_path = {tmp_path}\n{options}\n")
    argv = [PROGRAMS / "kdqn-api", "--config-file", file]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
