import runpy

import pytest

from tests.docs.markdown import PAGE_PATHS, read_anchors, read_relative_links
from tests.helpers import ROOT


@pytest.mark.parametrize("path", [*PAGE_PATHS, ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_links_and_anchors_exist(path):
    broken_links = []
    for link in read_relative_links(path):
        file_name, _, anchor = link.partition("#")
        target = path.parent / file_name if file_name else path
        if not target.exists() or (anchor and anchor not in read_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_readme_links_to_every_page():
    linked_paths = {ROOT / link for link in read_relative_links(ROOT / "README.md")}
    assert set(PAGE_PATHS) - linked_paths == {ROOT / "README.md"}


def test_generated_reference_is_current():
    pages = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["render_pages"]()
    stale_pages = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale_pages, "run: python scripts/write_reference.py"
