"""The images that real hosts boot, built from guest.s, and what their guests write."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from openstack.connection import Connection

# One waits, one spins, and one rewrites 32 MB of its memory 18 times a second.
IMAGES = ["idle", "busy", "dirty"]


class Counter(NamedTuple):
    boot: str  # changes if the guest starts again
    seconds: int


def build(name: str) -> bytes:
    source = Path(__file__).with_name("guest.s")
    with tempfile.TemporaryDirectory() as folder:
        code, disk = Path(folder, "guest.o"), Path(folder, "guest.raw")
        subprocess.run(["as", "--32", f"--defsym={name}=1", "-o", code, source], check=True)
        link = ["ld", "-m", "elf_i386", "-Ttext=0x7c00", "--entry=0x7c00", "--oformat=binary"]
        subprocess.run([*link, "-o", disk, code], check=True)
        return disk.read_bytes()


def counter(cloud: Connection, server: str) -> Counter | None:
    """Return the last whole line on a server's console. Its log may begin anew after a move."""
    output = cloud.compute.get_server_console_output(server, length=3)["output"]
    lines = re.findall(r"([0-9a-f]{8}) ([0-9a-f]{8})\n", output)
    return Counter(lines[-1][0], int(lines[-1][1], 16)) if lines else None
