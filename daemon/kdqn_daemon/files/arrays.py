"""Model files: named arrays and a JSON header in a NumPy archive. Never a pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text

MAX_BYTES = 64 * 2**20
MAX_WEIGHT = 1e5
HEADER = "header.json"


def save(
    path: Path | str, kind: str, version: int, about: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Write a model file. The same content always gives the same bytes."""
    header = json.dumps({"kind": kind, "version": version, "about": about}, sort_keys=True)
    # Weights tell nothing of a tenant, and the daemon's account must be able to read them.
    with text.replacing(path, private=False) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), header)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def _weights(stream: IO[bytes]) -> NDArray[np.float32]:
    array = np.lib.format.read_array(stream, allow_pickle=False)
    if array.dtype.kind not in "fiu":
        raise ValueError(f"it holds {array.dtype.name} values, and not real numbers")
    if not np.isfinite(array).all():
        raise ValueError("a weight is not a finite number")
    if (np.abs(array.astype(np.float64)) > MAX_WEIGHT).any():
        raise ValueError(f"a weight is above {MAX_WEIGHT:g}, which no training gives")
    return array.astype(np.float32)


def load(
    path: Path | str, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, NDArray[np.float32]]]:
    """Return (about, arrays) of a file of that version or an older one.

    Raises KdqnError for a damaged, foreign or newer file.
    """
    data = text.read_bytes(path, MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES // 2**20} MiB")
            header = json.loads(archive.read(HEADER))
            if header["kind"] != kind:
                raise KdqnError(f"{path}: holds a {header['kind']}, not a {kind}")
            if header["version"] not in range(1, version + 1):
                raise KdqnError(
                    f"{path}: format version {header['version']}, but this release reads "
                    f"{version}; upgrade nova-kdqn"
                )
            arrays = {
                name.removesuffix(".npy"): _weights(archive.open(name))
                for name in archive.namelist()
                if name != HEADER
            }
            return dict(header["about"]), arrays
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        MemoryError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise KdqnError(f"{path}: not a {kind}, or damaged: {error}") from error
