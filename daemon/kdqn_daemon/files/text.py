"""Whole files as text: gzipped or not, in any encoding that an editor or spreadsheet writes."""

import contextlib
import gzip
import io
import math
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from kdqn_daemon.errors import KdqnError

MAX_BYTES = 512 * 2**20
CHUNK_BYTES = 2**20
# cp1252 is what Windows calls ANSI, and latin_1 takes the five bytes that it leaves undefined.
PREFERENCE = {"utf_32": 0, "utf_16": 1, "utf_8": 2, "cp1252": 3, "latin_1": 4}


def read_bytes(path: Path | str, limit: int = MAX_BYTES, max_lines: float = math.inf) -> bytes:
    """Raises KdqnError if the file is unreadable or, once unpacked, past a limit."""
    data, ends = io.BytesIO(), dict.fromkeys([b"\n", b"\r"], 0)
    try:
        with open(path, "rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            while chunk := stream.read(CHUNK_BYTES):
                data.write(chunk)
                ends = {end: count + chunk.count(end) for end, count in ends.items()}
                if data.tell() > limit:
                    raise KdqnError(f"{path}: larger than the limit of {limit / 2**20:g} MiB")
                if max(ends.values()) > max_lines:
                    raise KdqnError(f"{path}: more than {max_lines:,} lines, blank ones included")
    except (OSError, EOFError, zlib.error) as error:
        raise KdqnError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    return data.getvalue()


def _is_text(reading: charset_normalizer.CharsetMatch) -> bool:
    """Nearly any bytes pass for UTF-16 without a byte order mark, as a run of ideographs."""
    text = str(reading)
    return "\0" not in text and (reading.encoding in PREFERENCE or text[0] <= "\xff")


def read_text(path: Path | str, limit: int = MAX_BYTES, max_lines: float = math.inf) -> str:
    """Return the file's text, with every line ending as a newline."""
    if not (data := read_bytes(path, limit, max_lines)):
        return ""
    # Tables are not prose, so no reading is dropped or preferred for how its language looks.
    readings = charset_normalizer.from_bytes(
        data,
        cp_isolation=[*PREFERENCE, "utf_16_le", "utf_16_be"],
        threshold=math.inf,
    )
    texts = list(filter(_is_text, readings))
    if not texts:
        raise KdqnError(f"{path}: not a text file; save it as plain text (a table as CSV)")
    text = str(min(texts, key=lambda each: PREFERENCE.get(each.encoding, len(PREFERENCE))))
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def replacing(path: Path | str, *, private: bool = True) -> Iterator[Path]:
    """Yield an empty scratch file that replaces path on success, so that a failure loses nothing.

    A file that exists keeps its owner and mode. A new one, and a new folder round it, is for its
    owner alone, unless private is false.
    """
    target = Path(path)
    try:
        if target.exists() and not target.is_file() and not target.is_dir():
            yield target  # a pipe or a device, such as /dev/stdout
            return
        target = target.resolve()
        target.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        scratch = target.with_name(f".{secrets.token_hex(4)}-{target.name}")
        scratch.touch(0o600 if private or target.exists() else 0o666, exist_ok=False)
        try:
            yield scratch
            if target.is_file():
                _copy_access(target, scratch)
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise KdqnError(f"Cannot write {path}: {error.strerror or error}") from error


def _copy_access(old: Path, new: Path) -> None:
    before = old.stat()
    for owner, group in [(-1, before.st_gid), (before.st_uid, -1)]:
        with contextlib.suppress(PermissionError):  # only root may give a file away
            os.chown(new, owner, group)
    shutil.copystat(old, new)  # the mode and any ACL, but the times too
    os.utime(new)
    if new.stat().st_gid != before.st_gid:  # what one group was allowed is not for another
        new.chmod(before.st_mode & 0o707)
