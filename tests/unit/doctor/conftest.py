import json
import os
import socket
import sys
from pathlib import Path

import pytest

from kdqn_daemon.cli import main

EXAMPLE = Path(__file__).parents[3] / "etc/nova/nova-kdqn.conf"
SENDING = (
    "[notifications]\nnotification_format = versioned\n"
    "[oslo_messaging_notifications]\ndriver = messagingv2\n"
)


class Doctor:
    """kdqn doctor on a controller of the test's own. Modules in its folder are Nova's to import."""

    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys
        self.configure_daemon()

    def configure_daemon(self, more="", url="rabbit://"):
        (self.folder / "kdqn.conf").write_text(
            f"[DEFAULT]\nsocket_path = {self.folder}/s\n"
            f"[notifications]\ntransport_url = {url}\npool =\n[notifications]\n{more}"
        )

    def hide_nova(self):
        """Loading Nova takes seconds, and most checks do without."""
        (self.folder / "nova.py").write_text("raise ImportError('no Nova here')")

    def run(self, *texts, flags=()):
        """Return the exit status, standard output and standard error. Each text is one file."""
        (self.folder / "nova.conf.d").mkdir(exist_ok=True)
        self.files = [self.folder / "nova.conf"]
        self.files += [self.folder / f"nova.conf.d/{n}.conf" for n in range(1, len(texts))]
        for file, text in zip(self.files, texts, strict=True):
            file.write_text(text)
        words = [f"--nova-config={self.folder}/{name}" for name in ("nova.conf", "nova.conf.d")]
        words += [f"--config-file={self.folder}/kdqn.conf", f"--nova-python={sys.executable}"]
        status = main.main(["doctor", *words, "--nova-user=root", *flags])
        return status, *self._capsys.readouterr()

    def rows(self, more="", base=None, sending=SENDING, flags=()):
        """Return the exit status and all findings, for the example file and more lines."""
        base = EXAMPLE.read_text() if base is None else base
        for option in ("enabled_filters", "weight_classes"):
            if option in more:  # set twice, it would be reported as dropping entries
                base = base.replace(f"\n{option}", "\n#")
        text = f"{base}[kdqn]\nsocket_path = {self.folder}/s\n{sending}{more}"
        status, output, _ = self.run(text, flags=["-f", "json", *flags])
        return status, json.loads(output)

    def __call__(self, *arguments, **options):
        """Return the exit status, and the faults and warnings."""
        status, rows = self.rows(*arguments, **options)
        return status, [row for row in rows if row["result"] in ("fault", "warning")]


@pytest.fixture
def with_nova(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{tmp_path}/s")
        listener.listen()
        yield Doctor(tmp_path, capsys)


@pytest.fixture
def doctor(with_nova):
    with_nova.hide_nova()
    return with_nova
