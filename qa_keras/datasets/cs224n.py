"""Reads the CS224n starter's preprocessed files: NAME.context, NAME.question and NAME.span.

Line n of each file belongs to question n. A span is the 0-based index of its first and last token.
"""

import re
from itertools import zip_longest
from pathlib import Path

from qa_keras.datasets.example import Example, ReferenceAnswer, check_lengths
from qa_keras.errors import FileFormatError
from qa_keras.utils.files import read_text, resolve_gzip_path

_SUFFIXES = (".context", ".question", ".span")
# `str.splitlines` also splits at characters such as U+2028, which can occur in a context.
_LINE_BREAK = re.compile(r"\r\n?|\n")
_TOKEN = re.compile(r"\S+")
_SPAN = re.compile(r"\s*(\d{1,9})\s+(\d{1,9})\s*")


def list_cs224n_files(path: Path) -> list[Path]:
    """List the files of the data set that `path` belongs to.

    Args:
        path: Any of the three files, optionally gzipped.

    Returns:
        The context, question and span paths, or an empty list if `path` has another suffix.
    """
    plain_path = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    if (path_suffix := plain_path.suffix.lower()) not in _SUFFIXES:
        return []
    match_case = str.upper if plain_path.suffix.isupper() else str.lower
    return [
        path
        if suffix == path_suffix
        else resolve_gzip_path(plain_path.with_suffix(match_case(suffix)))
        for suffix in _SUFFIXES
    ]


def read_cs224n_examples(path: Path) -> list[Example]:
    """Read the data set that `path` belongs to.

    Args:
        path: Any of the three files.

    Returns:
        The examples, with line numbers as ids. They are unlabeled if there is no span file.

    Raises:
        FileFormatError: If the files differ in line count, or a span is invalid.
        ResourceNotFoundError: If `path`, the context file or the question file does not exist.
    """
    context_path, _, span_path = paths = list_cs224n_files(path)
    if span_path != path and not span_path.exists():
        paths = paths[:2]
    columns = [_LINE_BREAK.split(read_text(each).rstrip()) for each in paths]
    examples = []
    for line_number, lines in enumerate(zip_longest(*columns), start=1):
        if None in lines:
            line_counts = ", ".join(
                f"{each.name} has {len(column):,}"
                for each, column in zip(paths, columns, strict=True)
            )
            raise FileFormatError(f"{paths[lines.index(None)]}: line counts differ: {line_counts}")
        if any(line.strip() for line in lines):
            context, question, *spans = lines
            check_lengths(question, context, f"{context_path}, line {line_number}")
            location = f"{span_path}, line {line_number}"
            answers = [_parse_span(spans[0], context, location)] if spans else None
            examples.append(Example(line_number, question, context, answers))
    return examples


def _parse_span(line: str, context: str, location: str) -> ReferenceAnswer:
    if not (match := _SPAN.fullmatch(line)):
        raise FileFormatError(
            f"{location}: expected a first and a last token index; received {line!r:.40}"
        )
    first, last, tokens = int(match[1]), int(match[2]), list(_TOKEN.finditer(context))
    if not first <= last < len(tokens):
        raise FileFormatError(
            f"{location}: {first} to {last} is not a span of the {len(tokens)}-token context"
        )
    start, end = tokens[first].start(), tokens[last].end()
    return ReferenceAnswer(context[start:end], start)
