"""Extracts code blocks, links and anchors from the documentation."""

import re
from typing import NamedTuple

from tests.helpers import ROOT

PAGE_PATHS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_CODE_BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


class CodeBlock(NamedTuple):
    language: str
    file_name: str  # From `title="..."` after the language: the file that the user saves it as.
    source: str


def read_code_blocks(path):
    return [CodeBlock(*groups) for groups in _CODE_BLOCK.findall(path.read_text("utf-8"))]


def read_prose(path):
    return _CODE_BLOCK.sub("", path.read_text("utf-8"))


def read_relative_links(path):
    targets = re.findall(r"\]\(([^)\s]+)\)", read_prose(path))
    return [target for target in targets if "://" not in target]


def read_anchors(path):
    """Return the anchors that GitHub derives from the headings."""
    headings = re.findall(r"^#+ (.+)", read_prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
