"""Reads a checkpoint's tokenizer, from tokenizer.json or from its vocabulary files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from qa_keras.encoders.hub import read_optional_file
from qa_keras.errors import FileFormatError, ResourceNotFoundError
from qa_keras.utils.files import read_json, read_text

TOKENIZER_FILE = "tokenizer.json"
_WORD_PIECE_FILE = "vocab.txt"
_BPE_VOCABULARY_FILE = "vocab.json"
_BPE_MERGES_FILE = "merges.txt"
_OPTIONS_FILE = "tokenizer_config.json"
_SPECIAL_TOKENS_FILE = "special_tokens_map.json"
_ADDED_TOKENS_FILE = "added_tokens.json"
TOKENIZER_FILES = (
    TOKENIZER_FILE,
    _WORD_PIECE_FILE,
    _BPE_VOCABULARY_FILE,
    _BPE_MERGES_FILE,
    _OPTIONS_FILE,
    _SPECIAL_TOKENS_FILE,
    _ADDED_TOKENS_FILE,
)

type _Json = dict[str, Any]

_WORD_PIECE_TOKENS = {
    f"{role}_token": f"[{role.upper()}]" for role in ("cls", "sep", "unk", "pad", "mask")
}
_BPE_TOKENS = {
    "cls_token": "<s>",
    "sep_token": "</s>",
    "unk_token": "<unk>",
    "pad_token": "<pad>",
    "mask_token": "<mask>",
}
# For each option in tokenizer_config.json: the section of tokenizer.json, its type, and its key.
_OPTION_TARGETS = {
    "do_lower_case": ("normalizer", "BertNormalizer", "lowercase"),
    "strip_accents": ("normalizer", "BertNormalizer", "strip_accents"),
    "tokenize_chinese_chars": ("normalizer", "BertNormalizer", "handle_chinese_chars"),
    "add_prefix_space": ("pre_tokenizer", "ByteLevel", "add_prefix_space"),
}


class PretrainedTokenizer(NamedTuple):
    """A checkpoint's tokenizer.

    Attributes:
        description: The content of an equivalent tokenizer.json.
        paths: The files that it was read from. The first has the vocabulary.
    """

    description: Any
    paths: list[Path]


def read_tokenizer(
    model: str, revision: str, settings: _Json, apply_options: bool
) -> PretrainedTokenizer:
    """Read a tokenizer, downloading it if necessary.

    Args:
        model: A hub id or a local directory.
        revision: The hub commit.
        settings: The parsed config.json, which selects the type of tokenizer.
        apply_options: Whether tokenizer_config.json overrides tokenizer.json, as it does in the
            transformers library. It always applies to vocabulary files.

    Returns:
        The tokenizer.

    Raises:
        DownloadError: If a download fails.
        FileFormatError: If a file is damaged, or the type of tokenizer is not supported.
        ResourceNotFoundError: If the model has no tokenizer files.
    """
    files = _TokenizerFiles(model, revision)
    description = files.read_optional(TOKENIZER_FILE, _read_object)
    if description is not None and not apply_options:
        return PretrainedTokenizer(description, list(files.path_by_name.values()))
    options = files.read_optional(_OPTIONS_FILE, _read_object) or {}
    try:
        if description is None:
            description = _build_description(files, settings, options)
        for option, (section, section_type, key) in _OPTION_TARGETS.items():
            if option in options and (description.get(section) or {}).get("type") == section_type:
                # null selects the default of strip_accents, and means false for the others.
                value = options[option]
                description[section][key] = value if key == "strip_accents" else bool(value)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FileFormatError(f"{model}: its tokenizer files are damaged ({error!r})") from None
    paths = [files.path_by_name[name] for name in TOKENIZER_FILES if name in files.path_by_name]
    return PretrainedTokenizer(description, paths)


class _TokenizerFiles:
    """Reads the files of one model, and records their paths."""

    def __init__(self, model: str, revision: str) -> None:
        self.model, self._revision = model, revision
        self.path_by_name: dict[str, Path] = {}

    def read_optional[Content](self, name: str, parse: Callable[[Path], Content]) -> Content | None:
        if not (result := read_optional_file(self.model, name, self._revision, parse)):
            return None
        self.path_by_name[name], content = result
        return content

    def read_required[Content](self, name: str, parse: Callable[[Path], Content]) -> Content:
        if (content := self.read_optional(name, parse)) is None:
            raise ResourceNotFoundError(
                f"{self.model}: has no {TOKENIZER_FILE}, and no {name} to build a tokenizer from"
            )
        return content


def _build_description(files: _TokenizerFiles, settings: _Json, options: _Json) -> _Json:
    """Convert vocabulary files as the transformers library's fast tokenizers do."""
    class_name = options.get("tokenizer_class") or settings.get("tokenizer_class")
    name = str(class_name or settings["model_type"])
    kind = name.removesuffix("Fast").removesuffix("Tokenizer").lower()
    if kind in ("bert", "distilbert", "electra"):
        default_tokens, description = _WORD_PIECE_TOKENS, _read_word_piece(files)
    elif kind == "roberta":
        default_tokens, description = _BPE_TOKENS, _read_byte_level_bpe(files)
    else:
        raise FileFormatError(
            f"{files.model}: has no {TOKENIZER_FILE}, which a tokenizer of type {name} needs; "
            "the transformers library's save_pretrained writes one"
        )
    stored_tokens = options | (files.read_optional(_SPECIAL_TOKENS_FILE, _read_object) or {})
    tokens = {
        role: _get_content(stored_tokens.get(role) or default)
        for role, default in default_tokens.items()
    }
    added_tokens = _read_added_tokens(files, options)
    model = description["model"]
    ids = model["vocab"] | {token["content"]: token["id"] for token in added_tokens}
    if missing := [tokens[role] for role in ("cls_token", "sep_token") if tokens[role] not in ids]:
        raise FileFormatError(f"{files.model}: its vocabulary lacks the token {missing[0]}")
    for role in ("cls", "sep"):
        token = tokens[f"{role}_token"]
        description["post_processor"][role] = [token, ids[token]]
    if model["type"] == "WordPiece":
        model["unk_token"] = tokens["unk_token"]
    additional_tokens = map(_get_content, stored_tokens.get("additional_special_tokens") or ())
    special_tokens = [
        _build_added_token(ids[token], {"content": token, "special": True})
        for token in (*tokens.values(), *additional_tokens)
        if token in ids
    ]
    token_by_id = {token["id"]: token for token in added_tokens + special_tokens}
    sorted_tokens = [token_by_id[token_id] for token_id in sorted(token_by_id)]
    return {"version": "1.0", "added_tokens": sorted_tokens, **description}


def _read_word_piece(files: _TokenizerFiles) -> _Json:
    subwords = files.read_required(_WORD_PIECE_FILE, _read_lines)
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing"},
        "model": {
            "type": "WordPiece",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {subword: token_id for token_id, subword in enumerate(subwords)},
        },
    }


def _read_byte_level_bpe(files: _TokenizerFiles) -> _Json:
    vocabulary = files.read_required(_BPE_VOCABULARY_FILE, _read_object)
    lines = files.read_required(_BPE_MERGES_FILE, _read_lines)
    byte_level_options = {"add_prefix_space": False, "trim_offsets": True}
    return {
        "normalizer": None,
        "pre_tokenizer": {"type": "ByteLevel", **byte_level_options},
        "post_processor": {"type": "RobertaProcessing", **byte_level_options},
        "model": {
            "type": "BPE",
            "vocab": vocabulary,
            "merges": [line for line in lines if line and not line.startswith("#version")],
        },
    }


def _read_added_tokens(files: _TokenizerFiles, options: _Json) -> list[_Json]:
    """Read the tokens from tokenizer_config.json, or else from the older added_tokens.json."""
    token_by_id = options.get("added_tokens_decoder")
    if token_by_id is None:
        ids = files.read_optional(_ADDED_TOKENS_FILE, _read_object) or {}
        token_by_id = {token_id: {"content": content} for content, token_id in ids.items()}
    return [_build_added_token(int(token_id), token) for token_id, token in token_by_id.items()]


def _build_added_token(token_id: int, token: _Json) -> _Json:
    flags = dict.fromkeys(["special", "single_word", "lstrip", "rstrip"], False)
    flags["normalized"] = not token.get("special")
    stored_flags = {name: token[name] for name in flags if name in token}
    return {"id": token_id, "content": token["content"], **flags, **stored_flags}


def _get_content(token: str | _Json) -> str:
    return token if isinstance(token, str) else str(token["content"])


def _read_lines(path: Path) -> list[str]:
    """`str.splitlines` would also split at characters that are subwords, such as U+2028."""
    return read_text(path).replace("\r\n", "\n").removesuffix("\n").split("\n")


def _read_object(path: Path) -> _Json:
    if not isinstance(content := read_json(path), dict):
        raise FileFormatError(f"{path}: damaged (expected a JSON object)")
    return content
