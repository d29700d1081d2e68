"""Argument validation that every package can import."""

import os
from pathlib import Path

from qa_keras.errors import ConfigError, QaError


def build_argument_error(
    name: str, expected: str, value: object, error_type: type[QaError] = ConfigError
) -> QaError:
    """Build the error for an invalid argument.

    Args:
        name: The argument's name.
        expected: A description of the valid values, such as "an integer".
        value: The invalid value. Its `repr` is shown on one line, truncated to 80 characters.
        error_type: The error's class.

    Returns:
        The error, for the caller to raise.
    """
    received = " ".join(repr(value).splitlines())
    return error_type(f"`{name}` must be {expected}, not {received:.80}")


def parse_path(name: str, value: object) -> Path:
    """Convert a `str` or an `os.PathLike` to a `Path`.

    Args:
        name: The argument's name, for the error message.
        value: The argument's value.

    Returns:
        The path, with `~` expanded.

    Raises:
        ConfigError: If `value` has another type, or contains a null character.
    """
    if not isinstance(value, str | os.PathLike) or "\0" in (text := os.fsdecode(value)):
        raise build_argument_error(name, "a path", value)
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown ~user.)


def parse_path_list(value: str) -> list[Path]:
    """Split a comma-separated list into paths, unless a file has that whole name.

    Args:
        value: A flag's value, such as "A,B,C".

    Returns:
        One or more paths, with `~` expanded.
    """
    paths = [Path(part.strip()).expanduser() for part in value.split(",") if part.strip()]
    unsplit_path = Path(value).expanduser()
    return [unsplit_path] if os.path.lexists(unsplit_path) or not paths else paths
