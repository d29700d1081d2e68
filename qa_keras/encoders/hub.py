"""Reads a model's files from the Hugging Face hub or from a local directory."""

import logging
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from qa_keras.errors import DownloadError, QaError, ResourceNotFoundError
from qa_keras.utils.network_errors import describe_request_error, get_status_code, iterate_causes
from qa_keras.utils.permissions import ignore_sources

log = logging.getLogger(__name__)


@ignore_sources()
def read_file[Content](
    model: str, file_name: str, revision: str | None, parse: Callable[[Path], Content]
) -> tuple[Path, Content]:
    """Locate and parse one file of a model. A damaged cached file is downloaded again.

    Args:
        model: A hub id or a local directory.
        file_name: The file's name within the model.
        revision: A hub commit, with which a cached file needs no network; empty for the latest.
        parse: Reads the file, and raises `QaError` if it is damaged.

    Returns:
        The local path, and the result of `parse`.

    Raises:
        ResourceNotFoundError: If a local directory lacks the file.
        DownloadError: If the download fails.
        FileFormatError: If the file is still damaged.
    """
    if (directory := Path(model).expanduser()).is_dir():
        if not (path := directory / file_name).is_file():
            raise ResourceNotFoundError(
                f"{directory}: has no {file_name}, which a model directory needs"
            )
        return path, parse(path)
    path = _download_file(model, file_name, revision)
    try:
        return path, parse(path)
    except QaError as error:
        log.warning("%s. Downloading it again.", error)
    # The cached path links to a blob, which the hub library would link to again.
    path.resolve().unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    path = _download_file(model, file_name, get_revision(model, path))
    return path, parse(path)


def read_optional_file[Content](
    model: str, file_name: str, revision: str, parse: Callable[[Path], Content]
) -> tuple[Path, Content] | None:
    """Return the result of `read_file`, or None if the model has no such file.

    With HF_HUB_OFFLINE, a file that is not cached counts as absent. A network failure does not,
    since the file's defaults could silently change the model's results.
    """
    if (directory := Path(model).expanduser()).is_dir():
        is_present = (directory / file_name).is_file()
        return read_file(model, file_name, revision, parse) if is_present else None
    from huggingface_hub import constants, try_to_load_from_cache

    cached = try_to_load_from_cache(model, file_name, revision=revision or None)
    # The result is a path, None if unknown, or a sentinel if the hub has reported no such file.
    if not isinstance(cached, str) and (cached is not None or constants.HF_HUB_OFFLINE):
        return None
    try:
        return read_file(model, file_name, revision, parse)
    except DownloadError as error:
        if get_status_code(error) == HTTPStatus.NOT_FOUND:
            return None
        raise


def is_not_found(error: DownloadError) -> bool:
    """Return whether `read_file` failed because the hub has no such public model or file."""
    from huggingface_hub import errors

    cause = error.__cause__
    if isinstance(cause, errors.GatedRepoError):
        return False
    is_unknown_model = isinstance(cause, errors.RepositoryNotFoundError | errors.HFValidationError)
    return is_unknown_model or get_status_code(error) == HTTPStatus.NOT_FOUND


def get_revision(model: str, path: Path) -> str:
    """Return the hub commit that a model's file belongs to.

    Args:
        model: A hub id or a local directory.
        path: A path that `read_file` returned for `model`.

    Returns:
        The commit, or "" if `model` is a directory.
    """
    return "" if Path(model).expanduser().is_dir() else path.parent.name


def _download_file(model: str, file_name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download  # Slow to import, and seldom needed.

    try:
        return Path(hf_hub_download(model, file_name, revision=revision or None))
    except Exception as error:  # From the hub library, its HTTP client or the file system.
        cause = _describe_hub_error(error, revision)
        raise DownloadError(
            f"{model}: can't download {file_name} from the Hugging Face hub: {cause}"
        ) from error


def _describe_hub_error(error: Exception, revision: str | None) -> str:
    from huggingface_hub import errors

    descriptions = {  # Subclasses come before their base classes.
        errors.HFValidationError: "it is neither an existing directory nor a valid model id",
        errors.GatedRepoError: "the model is gated; request access on its page and set HF_TOKEN",
        errors.RepositoryNotFoundError: (
            "there is no such directory or public model; a private model needs HF_TOKEN"
        ),
        errors.RevisionNotFoundError: f"the model has no revision {revision}",
        errors.RemoteEntryNotFoundError: "the model has no such file",
        errors.OfflineModeIsEnabled: "it is not cached, and HF_HUB_OFFLINE is set",
    }
    for cause in iterate_causes(error):
        for error_type, description in descriptions.items():
            if isinstance(cause, error_type):
                return description
    return describe_request_error(error)
