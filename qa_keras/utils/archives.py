"""Reads and writes archives: .npz files with named arrays and a JSON header."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qa_keras.arrays import Arrays
from qa_keras.errors import FileFormatError
from qa_keras.utils.files import build_read_error, write_atomically

type Archive = tuple[dict[str, Any], Arrays]  # The header and the arrays.

_HEADER_NAME = "header.json"


def write_archive(
    path: Path,
    header: Mapping[str, Any],
    arrays: Arrays,
    compression: int = zipfile.ZIP_STORED,
    mode: int = 0o666,
) -> None:
    """Write an archive atomically. Each member has a CRC checksum.

    Args:
        path: The file to write.
        header: JSON-serializable metadata.
        arrays: The arrays, by name.
        compression: A compression constant of `zipfile`.
        mode: The permission bits of a new file, before the umask.

    Raises:
        FileAccessError: If `path` can't be written.
    """
    with (
        write_atomically(path, mode) as stream,
        zipfile.ZipFile(stream, "w", compression) as archive,
    ):
        archive.writestr(_HEADER_NAME, json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: Path, header_only: bool = False) -> Archive:
    """Read an archive. Nothing is unpickled, so the file can't execute code.

    Args:
        path: A file from `write_archive`.
        header_only: Whether to skip the arrays.

    Returns:
        The header and the arrays.

    Raises:
        ResourceNotFoundError: If `path` does not exist.
        FileAccessError: If it can't be read.
        FileFormatError: If it is damaged.
    """
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            header = json.loads(bytes(archive[_HEADER_NAME]))
            names = [] if header_only else archive.files
            return header, {name: archive[name] for name in names if name != _HEADER_NAME}
    except OSError as error:
        raise build_read_error(path, error) from None
    except Exception as error:  # Corruption can raise almost any error in zipfile, ast or NumPy.
        raise FileFormatError(f"{path}: damaged ({error})") from None
