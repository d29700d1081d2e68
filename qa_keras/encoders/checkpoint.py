"""Converts a Hugging Face encoder checkpoint to this package's configuration and weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qa_keras.arrays import Arrays
from qa_keras.config import Config
from qa_keras.encoders.hub import get_revision, is_not_found, read_file
from qa_keras.encoders.tokenizer import TOKENIZER_FILES, read_tokenizer
from qa_keras.errors import ConfigError, DownloadError, FileFormatError, ResourceNotFoundError
from qa_keras.text.subword_vocabulary import SubwordVocabulary
from qa_keras.text.word_vectors import WordVectors
from qa_keras.utils.files import read_json

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
FILES = (CONFIG_FILE, *TOKENIZER_FILES, WEIGHTS_FILE)  # Every file that an encoder may need.
_HEAD_TENSOR = "qa_outputs.weight"
_SEGMENTS_PATH = "transformer/embedder/segments/embeddings"


class PretrainedEncoder(NamedTuple):
    """The initial state of a transformer, except for the layers that the checkpoint lacks.

    Attributes:
        source: The weights file.
        config: The requested configuration, with the encoder's sizes and revision filled in.
        vocabulary: The encoder's tokenizer and subword embeddings.
        weights: The other weights, by their paths in the model.
    """

    source: Path
    config: Config
    vocabulary: SubwordVocabulary
    weights: Arrays


class CheckpointMapping(NamedTuple):
    """The names that the checkpoints of one architecture use.

    Attributes:
        size_keys: The key in config.json for each `Config` size.
        activation_key: The key in config.json of the activation function.
        layer_prefix: The format string of a layer's tensor prefix, given its index.
        sublayers: The checkpoint's name for each sublayer of an encoder layer.
        positions_follow_padding: Whether position ids start after the padding token's id.
    """

    size_keys: dict[str, str]
    activation_key: str
    layer_prefix: str
    sublayers: dict[str, str]
    positions_follow_padding: bool = False


_BERT = CheckpointMapping(
    {
        "hidden_size": "hidden_size",
        "transformer_layers": "num_hidden_layers",
        "attention_heads": "num_attention_heads",
        "feed_forward_size": "intermediate_size",
    },
    "hidden_act",
    "encoder.layer.{}",
    {
        "query": "attention.self.query",
        "key": "attention.self.key",
        "value": "attention.self.value",
        "attention_output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "expansion": "intermediate.dense",
        "contraction": "output.dense",
        "output_norm": "output.LayerNorm",
    },
)
_DISTILBERT = CheckpointMapping(
    dict(zip(_BERT.size_keys, ("dim", "n_layers", "n_heads", "hidden_dim"), strict=True)),
    "activation",
    "transformer.layer.{}",
    {
        "query": "attention.q_lin",
        "key": "attention.k_lin",
        "value": "attention.v_lin",
        "attention_output": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "expansion": "ffn.lin1",
        "contraction": "ffn.lin2",
        "output_norm": "output_layer_norm",
    },
)
_ROBERTA = _BERT._replace(positions_follow_padding=True)
_MAPPINGS = {
    "bert": _BERT,
    "distilbert": _DISTILBERT,
    "electra": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}


def read_encoder(config: Config) -> PretrainedEncoder:
    """Read a pretrained encoder, downloading it if necessary.

    Args:
        config: A transformer's configuration. `encoder` is a hub id or a local directory.

    Returns:
        The encoder, truncated to `config.transformer_layers` unless that is 0, and with its span
        head if `config.has_checkpoint_head`.

    Raises:
        ConfigError: If `config` needs more layers or positions than the encoder has.
        DownloadError: If a download fails.
        FileFormatError: If a file is damaged, the architecture is not supported, or a required
            head is missing.
        ResourceNotFoundError: If the model lacks a file.
    """
    encoder = config.encoder
    settings_path, settings = read_file(encoder, CONFIG_FILE, config.encoder_revision, read_json)
    mapping = _select_mapping(settings, encoder)
    if config.has_checkpoint_head:
        _check_declared_head(settings, encoder)
    # Pin the other files to the same commit, in case the branch is updated between downloads.
    revision = get_revision(encoder, settings_path) or config.encoder_revision
    tokenizer = read_tokenizer(encoder, revision, settings, config.has_checkpoint_head)
    try:
        sizes = {
            target_name: settings[source_name]
            for target_name, source_name in mapping.size_keys.items()
        }
        position_offset = settings["pad_token_id"] + 1 if mapping.positions_follow_padding else 0
    except KeyError as error:
        raise FileFormatError(f"{settings_path}: the key {error} is missing") from None
    _validate_sizes(sizes, mapping, settings_path)
    if config.transformer_layers > sizes["transformer_layers"]:
        raise ConfigError(
            f"`transformer_layers={config.transformer_layers}` can't exceed the "
            f"{sizes['transformer_layers']} layers of {config.encoder}"
        )
    sizes["transformer_layers"] = config.transformer_layers or sizes["transformer_layers"]
    weights_path, tensors = _read_weights_file(encoder, revision)
    try:
        embeddings = tensors["embeddings.word_embeddings.weight"]
        weights = _convert_weights(tensors, mapping, sizes["transformer_layers"], position_offset)
        if embeddings.shape[1] != sizes["hidden_size"]:  # As in the small ELECTRA models.
            projection = "transformer/embedder/projection"
            weights[f"{projection}/kernel"] = tensors["embeddings_project.weight"].T
            weights[f"{projection}/bias"] = tensors["embeddings_project.bias"]
    except KeyError as error:
        raise FileFormatError(f"{weights_path}: the tensor {error} is missing") from None
    if config.has_checkpoint_head:
        if _HEAD_TENSOR not in tensors:
            raise _build_missing_head_error(encoder, f"it has no tensor {_HEAD_TENSOR}")
        # Subtracting the [CLS] logits cancels the head's bias.
        weights["transformer/span/kernel"] = tensors[_HEAD_TENSOR].T
        if mapping is _ROBERTA:  # Its tokenizer gives no segment ids, so both texts have id 0.
            weights[_SEGMENTS_PATH] = weights[_SEGMENTS_PATH][[0, 0]]
    config = replace(
        config,
        **sizes,
        encoder_revision=revision,
        embedding_size=embeddings.shape[1],
        max_positions=len(weights["transformer/embedder/positions/embeddings"]),
        norm_epsilon=settings.get("layer_norm_eps", 1e-12),
    )
    vectors = WordVectors(
        [""] * (len(embeddings) + 1), np.concatenate([np.zeros_like(embeddings[:1]), embeddings])
    )
    vocabulary = SubwordVocabulary.from_tokenizer_json(
        vectors, tokenizer.description, tokenizer.paths[0]
    )
    return PretrainedEncoder(weights_path, config, vocabulary, weights)


def list_encoder_files(config: Config) -> list[str]:
    """Return the names of the files that `read_encoder` reads for `config`."""
    encoder, revision = config.encoder, config.encoder_revision
    _, settings = read_file(encoder, CONFIG_FILE, revision, read_json)
    tokenizer = read_tokenizer(encoder, revision, settings, config.has_checkpoint_head)
    return [CONFIG_FILE, *(path.name for path in tokenizer.paths), WEIGHTS_FILE]


def _check_declared_head(settings: dict[str, Any], encoder: str) -> None:
    """Reject a model by the classes in its config.json, which avoids downloading its weights."""
    classes = settings.get("architectures")
    if classes and "ForQuestionAnswering" not in str(classes):
        raise _build_missing_head_error(encoder, f"{CONFIG_FILE} has architectures={classes}")


def _build_missing_head_error(encoder: str, cause: str) -> FileFormatError:
    return FileFormatError(
        f"{encoder}: has no question-answering head ({cause}); "
        f"train one with `experiment=transformer` and `encoder={encoder}`"
    )


def _read_weights_file(encoder: str, revision: str) -> tuple[Path, Arrays]:
    try:
        return read_file(encoder, WEIGHTS_FILE, revision, _read_tensors)
    except (ResourceNotFoundError, DownloadError) as error:
        if isinstance(error, DownloadError) and not is_not_found(error):
            raise
        raise type(error)(
            f"{error}; pickled weights, such as pytorch_model.bin, are never loaded"
        ) from error


def _validate_sizes(sizes: dict[str, Any], mapping: CheckpointMapping, path: Path) -> None:
    keys = mapping.size_keys
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise FileFormatError(
                f"{path}: {keys[name]} must be a positive integer; received {size!r}"
            )
    if sizes["hidden_size"] % sizes["attention_heads"]:
        raise FileFormatError(
            f"{path}: {keys['hidden_size']}={sizes['hidden_size']} is not divisible by "
            f"{keys['attention_heads']}={sizes['attention_heads']}"
        )


def _select_mapping(settings: Any, encoder: str) -> CheckpointMapping:
    model_type = settings.get("model_type") if isinstance(settings, dict) else None
    if not isinstance(model_type, str) or model_type not in _MAPPINGS:
        raise FileFormatError(
            f"{encoder}: its architecture is {model_type}; expected one of {', '.join(_MAPPINGS)}"
        )
    supported_values = {
        _MAPPINGS[model_type].activation_key: "gelu",
        "position_embedding_type": "absolute",
        "is_decoder": False,
    }
    for name, value in supported_values.items():
        if settings.get(name, value) != value:
            raise FileFormatError(
                f"{encoder}: {name}={settings[name]} is not supported; expected {value}"
            )
    return _MAPPINGS[model_type]


def _read_tensors(path: Path) -> Arrays:
    """Read the tensors as float32, without the prefix of a task model, such as "bert."."""
    import ml_dtypes  # noqa: F401  (Registers bfloat16 with NumPy.)
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise FileFormatError(f"{path}: damaged ({error})") from None
    tensor_by_name = {}
    for name, tensor in tensors.items():
        prefix, _, rest = name.partition(".")
        name = rest if prefix in _MAPPINGS else name
        name = name.replace(".gamma", ".weight").replace(".beta", ".bias")
        tensor_by_name[name] = tensor.astype(np.float32, copy=False)
    return tensor_by_name


def _convert_weights(
    tensors: Arrays, mapping: CheckpointMapping, layer_count: int, position_offset: int
) -> Arrays:
    positions = tensors["embeddings.position_embeddings.weight"][position_offset:]
    # An encoder with one segment embedding, or none, gets two equal ones.
    segments = tensors.get("embeddings.token_type_embeddings.weight", np.zeros_like(positions[:1]))
    weights = {
        "embedder/positions/embeddings": positions,
        "embedder/segments/embeddings": segments.take([0, 1], axis=0, mode="clip"),
    }
    source_by_target = {"embedder/norm": "embeddings.LayerNorm"} | {
        f"layer_{index}/{target_name}": f"{mapping.layer_prefix.format(index)}.{source_name}"
        for index in range(layer_count)
        for target_name, source_name in mapping.sublayers.items()
    }
    for target_name, source_name in source_by_target.items():
        weight_name, bias_name = (
            ("gamma", "beta") if target_name.endswith("norm") else ("kernel", "bias")
        )
        weights[f"{target_name}/{weight_name}"] = tensors[f"{source_name}.weight"].T
        weights[f"{target_name}/{bias_name}"] = tensors[f"{source_name}.bias"]
    return {f"transformer/{path}": value for path, value in weights.items()}
