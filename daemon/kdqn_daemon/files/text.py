"""Whole files as text: gzipped or not, in any encoding that an editor or spreadsheet writes."""

import codecs
import contextlib
import gzip
import os
import secrets
import zlib
from collections.abc import Iterator
from pathlib import Path

from kdqn_daemon.errors import KdqnError

MAX_BYTES = 512 * 2**20


def read_bytes(path: Path | str, limit: int = MAX_BYTES) -> bytes:
    """Raises KdqnError if the file is unreadable or, once unpacked, longer than limit."""
    try:
        with open(path, "rb") as raw:
            packed = raw.peek(2)[:2] == b"\x1f\x8b"
            data = gzip.GzipFile(fileobj=raw).read(limit + 1) if packed else raw.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise KdqnError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if len(data) > limit:
        raise KdqnError(f"{path}: larger than the limit of {limit / 2**20:g} MiB")
    return data


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data[1:4:2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if data[0:4:2] == b"\0\0" else "utf-8-sig"


def read_text(path: Path | str, limit: int = MAX_BYTES) -> str:
    """Return the file's text, with every line ending as a newline."""
    data = read_bytes(path, limit)
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # what Windows calls ANSI
    if "\0" in text:
        raise KdqnError(f"{path}: not a text file; save it as plain text (a table as CSV)")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def replacing(path: Path | str) -> Iterator[Path]:
    """Yield a scratch path that replaces path on success, so that a failure loses nothing."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file() and not target.is_dir():
            yield target  # a pipe or a device, such as /dev/stdout
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = target.with_name(f".{secrets.token_hex(4)}-{target.name}")
        try:
            yield scratch
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise KdqnError(f"Cannot write {path}: {error.strerror or error}") from error
