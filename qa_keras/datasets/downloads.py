"""Finds SQuAD and GloVe in the data directory, and downloads what is missing."""

import logging
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from qa_keras.errors import DownloadError, QaError
from qa_keras.utils.files import resolve_gzip_path, wrap_write_errors, write_atomically

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RemoteFile:
    """A data file, and where to download it or the zip archive that contains it.

    Attributes:
        name: The file's name in the data directory.
        sha256_by_url: The checksum of each download, in order of preference.
    """

    name: str
    sha256_by_url: dict[str, str]


_SQUAD_URL = "https://rajpurkar.github.io/SQuAD-explorer/dataset"
SQUAD_TRAIN = RemoteFile(
    "train-v1.1.json",
    {
        f"{_SQUAD_URL}/train-v1.1.json": (
            "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955"
        )
    },
)
SQUAD_DEV = RemoteFile(
    "dev-v1.1.json",
    {
        f"{_SQUAD_URL}/dev-v1.1.json": (
            "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9"
        )
    },
)
# These two checksums are from tensorflow/datasets, in datasets/squad/checksums.tsv.
SQUAD2_TRAIN = RemoteFile(
    "train-v2.0.json",
    {
        f"{_SQUAD_URL}/train-v2.0.json": (
            "68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002"
        )
    },
)
SQUAD2_DEV = RemoteFile(
    "dev-v2.0.json",
    {
        f"{_SQUAD_URL}/dev-v2.0.json": (
            "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8"
        )
    },
)
_GLOVE_ARCHIVES = {
    "https://nlp.stanford.edu/data/glove.6B.zip": (
        "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb"
    ),
    "https://huggingface.co/stanfordnlp/glove/resolve/"
    "1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip": (
        "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837"
    ),
}
GLOVE = {size: RemoteFile(f"glove.6B.{size}d.txt", _GLOVE_ARCHIVES) for size in (50, 100, 200, 300)}


def fetch_files(sources: Sequence[RemoteFile], data_dir: Path) -> list[Path]:
    """Locate each source in `data_dir`, and download those that are missing.

    Args:
        sources: The files to locate.
        data_dir: The directory that contains them, plain or gzipped.

    Returns:
        The path of each source, in order.

    Raises:
        DownloadError: If every URL of a source fails.
    """
    missing = [source for source in sources if not _is_present(source, data_dir)]
    for index, source in enumerate(missing):
        with wrap_write_errors(data_dir), FileLock(data_dir / ".download.lock"):
            # Another process may have downloaded it while this one waited for the lock.
            failures = [] if _is_present(source, data_dir) else _download_source(source, data_dir)
        if failures:
            expected_files = "; ".join(
                f"{data_dir / each.name} (from {next(iter(each.sha256_by_url))})"
                for each in missing[index:]
            )
            raise DownloadError(
                f"can't download {source.name}: {'; '.join(failures)}. Provide these files: "
                f"{expected_files}. Or try `sample`, which needs no download"
            )
    return [resolve_gzip_path(data_dir / source.name) for source in sources]


def _is_present(source: RemoteFile, data_dir: Path) -> bool:
    return resolve_gzip_path(data_dir / source.name).exists()


def _download_source(source: RemoteFile, data_dir: Path) -> list[str]:
    """Try each URL in turn. Return an empty list on success, or else each URL's failure."""
    from qa_keras.utils.resumable_download import download_file  # Slow to import.

    failures = []
    for url, sha256 in source.sha256_by_url.items():
        path = data_dir / url.rpartition("/")[2]
        try:
            if not (path.exists() and _extract_member(path, source.name)):
                log.info("Downloading %s from %s", source.name, url)
                download_file(url, sha256, path)
                if path.name != source.name and not _extract_member(path, source.name):
                    raise DownloadError(f"the archive has no {source.name}")
        except QaError as error:
            failures.append(f"{url}: {error}")
        else:
            return []
    return failures


def _extract_member(archive_path: Path, name: str) -> bool:
    """Extract `name` next to the archive. Return False if the archive is damaged or lacks it."""
    try:
        with (
            zipfile.ZipFile(archive_path) as archive,
            archive.open(name) as member,
            write_atomically(archive_path.with_name(name)) as target,
        ):
            shutil.copyfileobj(member, target)
    except zipfile.BadZipFile, zlib.error, KeyError:
        return False
    return True
