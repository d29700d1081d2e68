"""Downloads one file over HTTP, with retries, resumption and a checksum."""

import hashlib
import time
from http import HTTPStatus
from pathlib import Path

import requests
from tqdm import tqdm

from qa_keras.errors import DownloadError
from qa_keras.utils.network_errors import (
    describe_request_error,
    get_status_code,
    is_certificate_error,
)

TIMEOUT_SECONDS = (5, 60)  # To connect, and between bytes.
RETRY_DELAYS_SECONDS = (0.5, 2.0, 5.0)  # After consecutive attempts that add no bytes.
_CHUNK_BYTES = 2**16


def download_file(url: str, sha256: str, path: Path) -> None:
    """Download `url` to `path`. A later call resumes an interrupted download.

    Args:
        url: The file's address.
        sha256: The expected hexadecimal digest of its content.
        path: The destination, which appears only once the digest matches.

    Raises:
        DownloadError: If the retries are exhausted or the digest differs. It states only the cause.
    """
    partial_path = path.with_name(f"{path.name}.{sha256[:8]}.download")
    is_resumed = partial_path.exists()
    _download_with_retries(url, partial_path)
    with partial_path.open("rb") as stream:
        actual_sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    if actual_sha256 == sha256:
        partial_path.replace(path)
        return
    partial_path.unlink()
    if not is_resumed:
        raise DownloadError("the content does not match its checksum")
    download_file(url, sha256, path)  # The earlier call's bytes may be the damaged ones.


def _download_with_retries(url: str, path: Path) -> None:
    delays, largest_size = iter(RETRY_DELAYS_SECONDS), _get_size(path)
    while True:
        try:
            return _download_remainder(url, path)
        except requests.RequestException as error:
            if _get_size(path) > largest_size:
                delays, largest_size = iter(RETRY_DELAYS_SECONDS), _get_size(path)
            delay = next(delays, None)
            if delay is None or not _is_transient(error):
                raise DownloadError(describe_request_error(error)) from error
            time.sleep(delay)


def _download_remainder(url: str, path: Path) -> None:
    offset = _get_size(path)
    # A range counts encoded bytes, so the content must not be compressed in transit.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if offset and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # The file is already complete.
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            offset = 0
        total = offset + int(response.headers.get("Content-Length", 0))
        with (
            path.open("ab" if offset else "wb") as stream,
            tqdm(total=total, initial=offset, unit="B", unit_scale=True) as progress_bar,
        ):
            for chunk in response.iter_content(_CHUNK_BYTES):
                progress_bar.update(stream.write(chunk))


def _is_transient(error: requests.RequestException) -> bool:
    status_code = get_status_code(error)
    if status_code is None:
        return not is_certificate_error(error)
    return status_code in (408, 429) or status_code >= 500


def _get_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
