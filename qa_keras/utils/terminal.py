"""Styles text for a terminal, and escapes control characters in untrusted text."""

import os
import sys

import regex

# Control characters, line separators, lone surrogates and bidirectional overrides.
_UNSAFE = regex.compile(r"[\p{Cc}\p{Cs}\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Make text safe to print on a terminal.

    Args:
        text: Any string.

    Returns:
        `text` on one line, with each control character replaced by its escape sequence.
    """
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def supports_color() -> bool:
    """Return whether to color standard output, following NO_COLOR and FORCE_COLOR."""
    return not os.getenv("NO_COLOR") and (sys.stdout.isatty() or bool(os.getenv("FORCE_COLOR")))


def apply_ansi_style(text: str, codes: list[str]) -> str:
    """Style text for a terminal.

    Args:
        text: The text to style.
        codes: SGR codes, such as "1" for bold.

    Returns:
        `text` between the ANSI escape sequence for `codes` and a reset, or unchanged if `codes` is
        empty.
    """
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m" if codes else text
