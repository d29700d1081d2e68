"""Derives training examples of the kinds that users meet and data sets lack.

A run recomputes them when it resumes, so the output for a given input and seed must not change.
"""

import functools
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from qa_keras.datasets.example import Example, ReferenceAnswer
from qa_keras.text.categories import classify_question
from qa_keras.text.sentences import FUNCTION_WORDS, split_sentences
from qa_keras.text.tokenization import fold, has_tokens

# Sampling a kind that does not apply to an example, or that gives no label, is one failed attempt.
_MAX_ATTEMPTS_PER_EXAMPLE = 20
_CACHE_SIZE = 1024
_WORD = re.compile(r"\w+")
# A run of capitalized words that does not start a sentence, or a year that dates an event.
_ENTITY = re.compile(
    r"(?<=[\w,] )[A-Z]\w+(?:[ -][A-Z]\w+)*(?![\w-])|(?<=\b[Ii]n )(?:1\d|20)\d\d(?![\w-])"
)


def augment_examples(
    examples: Sequence[Example], fraction: float, seed: int, allow_unlabeled: bool = False
) -> list[Example]:
    """Derive new examples from `examples`, using no other text.

    Args:
        examples: The training side of a split, with aligned answers.
        fraction: The number of examples to derive, relative to `len(examples)`. It may exceed 1.
        seed: Determines the result.
        allow_unlabeled: Whether to keep pairs whose answer is unknown, for a teacher to label.

    Returns:
        The derived examples: fewer than requested if `examples` allows too few distinct ones. Each
        id is "SOURCE_ID/KIND/INDEX". `answers` is one aligned answer, empty if there is no answer,
        or None if that is unknown.
    """
    expected_count = round(fraction * len(examples))
    if not expected_count:
        return []
    rng = np.random.default_rng(seed)
    augmenter = _Augmenter(examples, rng, allow_unlabeled)
    transforms = {
        "same_article": augmenter.use_same_article,
        "unrelated_passage": augmenter.use_unrelated_passage,
        "sentence_removed": augmenter.remove_answer_sentence,
        "one_sentence": augmenter.keep_one_sentence,
        "entity_swapped": augmenter.swap_entity,
        "distractor": augmenter.insert_distractor,
        "lowercase": augmenter.lowercase_question,
    }
    kinds = list(transforms)
    seen_pairs = {(example.question, example.context) for example in examples}
    derived_examples: list[Example] = []
    for _ in range(_MAX_ATTEMPTS_PER_EXAMPLE * expected_count):
        source, kind = augmenter.choose_item(examples), augmenter.choose_item(kinds)
        derived = transforms[kind](source)
        if not derived or (derived.answers is None and not allow_unlabeled):
            continue
        pair = derived.question, derived.context
        if pair not in seen_pairs and has_tokens(derived.context):
            seen_pairs.add(pair)
            derived_id = f"{source.id}/{kind}/{len(derived_examples)}"
            derived_examples.append(derived._replace(id=derived_id))
            if len(derived_examples) == expected_count:
                break
    return derived_examples


class _Augmenter:
    """The transforms. Each returns None if it does not apply to the example."""

    def __init__(
        self, examples: Sequence[Example], rng: np.random.Generator, allow_unlabeled: bool
    ) -> None:
        self._examples, self._rng, self._allow_unlabeled = examples, rng, allow_unlabeled
        self._split_sentences = functools.lru_cache(_CACHE_SIZE)(split_sentences)
        self._extract_words = functools.lru_cache(_CACHE_SIZE)(_extract_content_words)
        self._examples_by_title: dict[str, list[Example]] = defaultdict(list)
        self._answers_by_type: dict[tuple[int, bool, bool], list[str]] = defaultdict(list)
        self._entities_by_type: dict[bool, list[str]] = defaultdict(list)
        for example in examples:
            self._examples_by_title[example.title].append(example)
            if example.answers:
                answer_text = example.answers[0].text
                self._answers_by_type[_classify_answer(example.question, answer_text)].append(
                    answer_text
                )
            for entity in _find_entities(example.question):
                self._entities_by_type[entity.isdigit()].append(entity)

    def choose_item[T](self, items: Sequence[T]) -> T:
        """Return a uniformly random element of the non-empty `items`."""
        return items[int(self._rng.integers(len(items)))]

    def use_same_article(self, example: Example) -> Example | None:
        """Pair the question with another paragraph of its article."""
        if not example.title:
            return None
        other = self.choose_item(self._examples_by_title[example.title])
        return self._replace_context(example, other.context)

    def use_unrelated_passage(self, example: Example) -> Example | None:
        """Pair the question with a paragraph of another article, or any other if it has none."""
        other = self.choose_item(self._examples)
        if example.title and other.title == example.title:
            return None
        return self._replace_context(example, other.context)

    def remove_answer_sentence(self, example: Example) -> Example | None:
        """Remove the sentences that overlap the answer."""
        if not example.answers:
            return None
        start, end = self._find_answer_sentences(example.context, example.answers[0])
        context = example.context[:start] + example.context[end:]
        return self._replace_context(example, context.strip())

    def keep_one_sentence(self, example: Example) -> Example | None:
        """Keep only the answer's sentence, or a random one if there is no answer."""
        if not example.answers:
            start, end = self.choose_item(self._split_sentences(example.context))
            return example._replace(context=example.context[start:end].strip())
        answer = example.answers[0]
        start, end = self._find_answer_sentences(example.context, answer)
        sentence = example.context[start:end]
        length = max(len(sentence.rstrip()), answer.start + len(answer.text) - start)
        # The sentence alone may not say whom or what it is about.
        matched_words = self._extract_words(example.question) & self._extract_words(example.context)
        missing_words = matched_words - self._extract_words(sentence)
        entity_words = self._extract_words(" ".join(_find_entities(example.question)))
        is_sufficient = 2 * len(missing_words) < len(matched_words) and entity_words.isdisjoint(
            missing_words
        )
        answers = (answer._replace(start=answer.start - start),) if is_sufficient else None
        return example._replace(context=sentence[:length], answers=answers)

    def swap_entity(self, example: Example) -> Example | None:
        """Ask about another name or year. Unanswerable if the context has only the original."""
        entities = _find_entities(example.question)
        if not (example.answers and entities):
            return None
        entity = self.choose_item(entities)
        replacements = self._entities_by_type[entity.isdigit()]
        # Without these, every swapped entity would be recognizable by its absence from the context.
        if self._allow_unlabeled and self._rng.random() < 0.5:
            context_entities = _find_entities(example.context)
            replacements = [
                other for other in context_entities if other.isdigit() == entity.isdigit()
            ] or replacements
        replacement = self.choose_item(replacements)
        context_words = self._extract_words(example.context)
        is_unanswerable = (
            self._extract_words(entity) <= context_words
            and self._extract_words(replacement).isdisjoint(context_words)
            and "or"
            not in _list_words(example.question)  # The other alternative may be the answer.
        )
        return example._replace(
            question=_replace_phrase(example.question, entity, replacement),
            answers=() if is_unanswerable else None,
        )

    def insert_distractor(self, example: Example) -> Example | None:
        """Insert a copy of the answer's sentence that is about another entity and answer."""
        entities = _find_entities(example.question)
        if not (example.answers and entities):
            return None
        answer, context, entity = example.answers[0], example.context, self.choose_item(entities)
        start, end = self._find_answer_sentences(context, answer)
        parts = context[start : answer.start], context[answer.start + len(answer.text) : end]
        replacement = self.choose_item(self._entities_by_type[entity.isdigit()])
        other_answer = self.choose_item(
            self._answers_by_type[_classify_answer(example.question, answer.text)]
        )
        swapped_parts = tuple(_replace_phrase(part, entity, replacement) for part in parts)
        distractor = other_answer.join(swapped_parts).strip()
        if (
            swapped_parts == parts
            or answer.text.casefold() in distractor.casefold()
            or self._extract_words(entity) & self._extract_words(distractor)
            or self._extract_words(replacement) & self._extract_words(example.question)
        ):
            return None
        # Directly before the answer's sentence, it could become the antecedent of a pronoun there.
        offset = self.choose_item(
            [0, *(stop for _, stop in self._split_sentences(context) if not start <= stop < end)]
        )
        inserted = f" {distractor}" if offset == len(context) else f"{distractor} "
        shift = len(inserted) if offset <= answer.start else 0
        return example._replace(
            context=context[:offset] + inserted + context[offset:],
            answers=(answer._replace(start=answer.start + shift),),
        )

    def lowercase_question(self, example: Example) -> Example | None:
        """Write the question in lowercase, half of the time without its question mark."""
        question = example.question.lower()
        if self._rng.random() < 0.5:
            question = question.rstrip("? ")
        return example._replace(question=question) if has_tokens(question) else None

    def _replace_context(self, example: Example, context: str) -> Example:
        """Label the pair as unanswerable only if `context` has no evidence of an answer."""
        # Without a reference answer, a passage on the question's topic may well have one.
        evidence = example.references or [example.question]
        context_words, folded_context = self._extract_words(context), context.casefold()
        may_have_answer = any(
            text.strip().casefold() in folded_context or not words or words & context_words
            for text, words in zip(evidence, map(self._extract_words, evidence), strict=True)
        )
        return example._replace(context=context, answers=None if may_have_answer else ())

    def _find_answer_sentences(self, context: str, answer: ReferenceAnswer) -> tuple[int, int]:
        """Return the character range of the sentences that overlap `answer`."""
        sentences = self._split_sentences(context)
        answer_end = answer.start + len(answer.text)
        first = bisect_right(sentences, answer.start, key=lambda sentence: sentence[1])
        last = bisect_left(sentences, answer_end, key=lambda sentence: sentence[1])
        return sentences[first][0], sentences[last][1]


def _list_words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def _extract_content_words(text: str) -> frozenset[str]:
    return frozenset(_list_words(text)) - FUNCTION_WORDS


def _find_entities(text: str) -> list[str]:
    return [entity for entity in _ENTITY.findall(text) if _extract_content_words(entity)]


def _classify_answer(question: str, answer_text: str) -> tuple[int, bool, bool]:
    """Return a key that is equal for answers that can replace each other in a sentence."""
    return (
        classify_question(_list_words(question)),
        answer_text[0].isdigit(),
        answer_text[0].isupper(),
    )


def _replace_phrase(text: str, phrase: str, replacement: str) -> str:
    """Replace each occurrence of `phrase` that is not part of a longer word."""
    parts = text.split(phrase)
    result = [parts[0]]
    for before, after in pairwise(parts):
        result += [phrase if before[-1:].isalnum() or after[:1].isalnum() else replacement, after]
    return "".join(result)
