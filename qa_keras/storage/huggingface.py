"""A Hugging Face question-answering checkpoint, by hub id or directory, as a reader."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

from qa_keras.config import Config
from qa_keras.encoders import checkpoint as encoder_checkpoint
from qa_keras.encoders.hub import get_revision, is_not_found, read_file, read_optional_file
from qa_keras.errors import DownloadError, ResourceNotFoundError
from qa_keras.storage.saved_reader import BEST_CHECKPOINT, WEIGHTS_FILE, SavedReader, find_reader
from qa_keras.utils.arguments import parse_path_list
from qa_keras.utils.files import read_json

log = logging.getLogger(__name__)

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_MODEL_CARD_FILE = "README.md"
# Matches squad_v2, squad2, squadv2 and squad-2.0, but not the epoch count in squad-20-epochs.
_SQUAD_2 = re.compile(r"squad[-_. ]?v?2(?!\d)", re.IGNORECASE)
_MAX_CONTEXT_LEN = 384
_MAX_QUESTION_LEN = 64
# The windows are resized once the number of positions is known. The rest is for fine-tuning.
_BASE_CONFIG = Config(
    model="transformer",
    has_checkpoint_head=True,
    context_len=2,
    question_len=1,
    batch_size=16,
    learning_rate=1e-4,
    dropout=0.1,
    max_gradient_norm=1.0,
    average_decay=0.0,
)


def is_hub_id(path: Path) -> bool:
    """Return whether `path` names a hub model, as "owner/name" or "owner/name@revision".

    If the directory `owner` exists, `path` is taken for a mistyped local path, unless it has a
    full commit hash. A path that exists is never a hub id.
    """
    if not _HUB_ID.fullmatch(path.as_posix()) or os.path.lexists(path):
        return False
    return not os.path.lexists(path.parent) or bool(_COMMIT.fullmatch(_split_revision(path)[1]))


def is_checkpoint(path: Path) -> bool:
    """Return whether `path` is a hub id, or a directory in the hub's layout that is not a run."""
    if (path / WEIGHTS_FILE).exists() or (path / BEST_CHECKPOINT).exists():
        return False
    return (path / encoder_checkpoint.CONFIG_FILE).is_file() or is_hub_id(path)


def find_any_reader(path: Path) -> Path:
    """Return `path` if it names a checkpoint, and otherwise the result of `find_reader`."""
    return path if is_checkpoint(path) else find_reader(path)


def read_checkpoint(path: Path) -> SavedReader:
    """Read a checkpoint with its head and its tokenizer, downloading it if necessary.

    Args:
        path: A path for which `is_checkpoint` is true.

    Returns:
        An uncalibrated reader, which has `no_answer_output` if it was trained on SQuAD 2.0.

    Raises:
        ResourceNotFoundError: If there is no such model, or it lacks a file.
        DownloadError: If a download fails.
        FileFormatError: If a file is damaged, the architecture is not supported, or there is no
            question-answering head.
    """
    model, revision = str(path), ""
    if is_hub_id(path):
        model, revision = _split_revision(path)[0], _resolve_commit(path)
    encoder = encoder_checkpoint.read_encoder(
        replace(_BASE_CONFIG, encoder=model, encoder_revision=revision)
    )
    position_count = encoder.config.text_positions
    question_len = min(position_count // 4, _MAX_QUESTION_LEN)
    config = replace(
        encoder.config,
        question_len=question_len,
        context_len=min(position_count - question_len, _MAX_CONTEXT_LEN),
        no_answer_output=_is_trained_on_squad_2(model, revision),
    )
    return SavedReader(encoder.source, config, encoder.vocabulary, encoder.weights)


def replace_revision(path: Path, revision: str) -> Path:
    """Return the hub id `path` at `revision`. A local path or an empty `revision` has no effect."""
    return Path(f"{_split_revision(path)[0]}@{revision}") if revision and is_hub_id(path) else path


def pin_hub_ids(names: str, recorded_names: str = "") -> str:
    """Append a commit to each hub id, so that later changes to the model don't affect a run.

    Args:
        names: Readers, as "A,B,C".
        recorded_names: The result of this function when the run started. Its commits are reused.

    Returns:
        `names`, with each hub id as "owner/name@commit".

    Raises:
        ResourceNotFoundError: If there is no such model.
        DownloadError: If the hub can't be reached, and the model is not cached.
    """
    paths = parse_path_list(names)
    if not any(map(is_hub_id, paths)):
        return names
    recorded_paths = dict(enumerate(parse_path_list(recorded_names)))
    pinned_paths = []
    for index, path in enumerate(paths):
        model, revision = _split_revision(path)
        recorded_model, commit = _split_revision(recorded_paths.get(index, Path()))
        if is_hub_id(path) and not _COMMIT.fullmatch(revision):
            is_recorded = commit and recorded_model == model
            path = replace_revision(path, commit if is_recorded else _resolve_commit(path))
        pinned_paths.append(path.as_posix())
    return ",".join(pinned_paths)


def _split_revision(path: Path) -> tuple[str, str]:
    model, _, revision = path.as_posix().partition("@")
    return model, revision


def _resolve_commit(path: Path) -> str:
    """Return the commit of a hub id. An error allows for `path` being a mistyped local path."""
    model, revision = _split_revision(path)
    try:
        settings_path, _ = read_file(model, encoder_checkpoint.CONFIG_FILE, revision, read_json)
    except DownloadError as error:
        error_type = ResourceNotFoundError if is_not_found(error) else DownloadError
        cause = str(error).removeprefix(f"{model}: ")
        raise error_type(f"{path}: no such run or saved reader, and {cause}") from error
    return get_revision(model, settings_path)


def _is_trained_on_squad_2(model: str, revision: str) -> bool:
    """Decide by the data sets in the model card's metadata or, if it lists none, by the name.

    A checkpoint has no setting for this, and every head gives [CLS] some logit. In doubt the
    result is False, since a reader that was not trained to abstain would refuse valid questions.
    """
    model_card = read_optional_file(model, _MODEL_CARD_FILE, revision, _read_dataset_names)
    names = (model_card and model_card[1]) or [Path(model).resolve().name]
    return any(map(_SQUAD_2.search, names))


def _read_dataset_names(path: Path) -> list[str]:
    from huggingface_hub.repocard import metadata_load  # Slow to import, and seldom needed.

    try:
        names = (metadata_load(path) or {}).get("datasets") or []
    except Exception as error:  # From the hub library or its YAML parser.
        log.warning("%s: ignoring its malformed metadata (%s)", path, type(error).__name__)
        return []
    return [str(name) for name in (names if isinstance(names, list) else [names])]
