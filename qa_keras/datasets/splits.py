"""Train/validation splits, and the record of a split that a saved reader stores."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from qa_keras.datasets.example import Example
from qa_keras.datasets.subsets import shuffle_groups

_DIGEST_LENGTH = 12  # Hexadecimal digits.


def hash_text(text: str) -> str:
    """Compute the truncated SHA-256 digest of `text`.

    Args:
        text: Any string. It may contain lone surrogates.

    Returns:
        The first 12 hexadecimal digits.
    """
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:_DIGEST_LENGTH]


def hash_contexts(examples: Iterable[Example]) -> frozenset[str]:
    """Compute the digests of the contexts of `examples`.

    Args:
        examples: Examples, which may share contexts.

    Returns:
        The `hash_text` digest of each distinct context.
    """
    return frozenset(map(hash_text, {example.context for example in examples}))


class Split(NamedTuple):
    """The digests of the contexts that one run trained on and validated on.

    Attributes:
        holdout: The run's validation fraction, or 0 if it validated on a dev file.
        trained: The digests of its training contexts, or None if it did not record them.
        validated: The digests of its validation contexts.
    """

    holdout: float
    trained: frozenset[str] | None
    validated: frozenset[str]

    def find_trained(self, digests: frozenset[str]) -> frozenset[str]:
        """Find the contexts that the run trained on, or may have trained on.

        Args:
            digests: The context digests of one file.

        Returns:
            A subset of `digests`.
        """
        if self.trained is not None:
            return digests & self.trained
        # A file with some of the run's held-out contexts is a version of its training file.
        is_same_dataset = self.holdout and not digests.isdisjoint(self.validated)
        return digests - self.validated if is_same_dataset else frozenset()

    def to_json(self) -> dict[str, Any]:
        """Return the split as a JSON-serializable dict."""
        return {
            "holdout": self.holdout,
            "trained": None if self.trained is None else " ".join(sorted(self.trained)),
            "validated": " ".join(sorted(self.validated)),
        }

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """Restore a split from JSON.

        Args:
            record: The result of `to_json`.

        Returns:
            The split.
        """
        trained = None if record["trained"] is None else frozenset(str.split(record["trained"]))
        return cls(record["holdout"], trained, frozenset(str.split(record["validated"])))


def parse_splits(header: dict[str, Any]) -> tuple[Split, ...]:
    """Read the splits of a stored reader or checkpoint.

    Args:
        header: The file's JSON header.

    Returns:
        The splits, oldest run first. Files written by 0.3.5 have none.
    """
    return tuple(map(Split.from_json, header.get("splits", ())))


def partition_examples(
    examples: Sequence[Example], held_out: frozenset[str]
) -> tuple[list[Example], list[Example]]:
    """Partition examples by their context's digest.

    Args:
        examples: The examples to partition.
        held_out: The digests of the validation contexts.

    Returns:
        The training examples and the validation examples.
    """
    contexts = {example.context for example in examples}
    held_out_contexts = {context for context in contexts if hash_text(context) in held_out}
    return (
        [example for example in examples if example.context not in held_out_contexts],
        [example for example in examples if example.context in held_out_contexts],
    )


def split_by_hash(
    examples: Sequence[Example], fraction: float, earlier_splits: Sequence[Split] = ()
) -> tuple[list[Example], list[Example]]:
    """Hold out the articles, or contexts, whose hash is in the lowest `fraction` of its range.

    Args:
        examples: The training file. With under `2 / fraction` titles it is split by context.
        fraction: The expected fraction of validation examples.
        earlier_splits: The splits of the runs whose weights this run starts from. Their contexts
            keep their partition, unless `fraction` is lower than theirs.

    Returns:
        The training examples and the validation examples. The latter are empty only if there is
        one context, or if the earlier runs trained on every context.
    """
    hashes = _hash_split_keys(examples, fraction)
    digests = frozenset(hashes)
    trained: set[str] = set()
    held_out = {digest for digest, value in hashes.items() if value < fraction}
    for split in earlier_splits:
        overlap = split.find_trained(digests)
        trained |= overlap
        if overlap and 0 < split.holdout <= fraction:
            held_out |= digests & split.validated
    held_out -= trained
    if not held_out and (unseen := digests - trained):
        lowest = min(hashes[digest] for digest in unseen)
        held_out = {digest for digest in unseen if hashes[digest] == lowest}
    if held_out == digests:
        highest = max(hashes.values())
        held_out = {digest for digest in digests if hashes[digest] < highest}
    return partition_examples(examples, frozenset(held_out))


def _hash_split_keys(examples: Sequence[Example], fraction: float) -> dict[str, float]:
    """Map each context's digest to the hash, in [0, 1), of its title or else of itself."""
    is_by_article = _should_split_by_article(examples, fraction)
    keys = defaultdict(set)
    for example in examples:
        keys[example.context].add((is_by_article and example.title) or example.context)
    # The maximum holds out a context with several titles only if all of them are held out.
    return {
        hash_text(context): int(max(map(hash_text, context_keys)), 16) / 16**_DIGEST_LENGTH
        for context, context_keys in keys.items()
    }


def split_by_shuffle(
    examples: Sequence[Example], fraction: float
) -> tuple[list[Example], list[Example]]:
    """Reproduce the order-dependent split of a run that 0.3.5 or earlier started.

    New runs use `split_by_hash`.

    Args:
        examples: The training file.
        fraction: The minimum fraction of validation examples.

    Returns:
        The training examples and the validation examples.
    """
    is_by_article = _should_split_by_article(examples, fraction)
    # A context with several titles is assigned to the first, so that it is in one partition only.
    title_by_context = {example.context: example.title for example in reversed(examples)}
    groups = shuffle_groups(
        examples,
        lambda example: (is_by_article and title_by_context[example.context]) or example.context,
    )
    held_out_ids: set[str] = set()
    for group in groups[:-1]:
        if len(held_out_ids) < fraction * len(examples):
            held_out_ids.update(example.id for example in group)
    return (
        [example for example in examples if example.id not in held_out_ids],
        [example for example in examples if example.id in held_out_ids],
    )


def _should_split_by_article(examples: Sequence[Example], fraction: float) -> bool:
    return len({example.title for example in examples}) >= 2 / fraction
