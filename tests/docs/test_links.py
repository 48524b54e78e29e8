"""The manual's links, anchors and repository paths resolve."""

import re
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

from tests.docs.manual import PAGES, ROOT, get_code_blocks, get_code_spans, get_inline_tokens, parse_page

REPOSITORY_PATH = re.compile(r"(?<![\w/.-])(?:tests|deploy|examples|docs)/[\w/.-]*\w")


def get_relative_links(page):
    """Returns the resolved path and the fragment of each link and image in `page` that has no URL scheme."""
    tokens = get_inline_tokens(page, "link_open", "image")
    urls = [urlsplit(token.attrs.get("href") or token.attrs["src"]) for token in tokens]
    page_path = ROOT / page
    return [
        ((page_path.parent / url.path).resolve() if url.path else page_path, url.fragment)
        for url in urls
        if not url.scheme
    ]


def get_anchors(path):
    """Returns the anchors that GitHub generates for the headings in the file at `path`."""
    tokens = parse_page(str(path.relative_to(ROOT)))
    headings = [token.content for previous, token in pairwise(tokens) if previous.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken_links = [
        f"{path}#{fragment}"
        for path, fragment in get_relative_links(page)
        if not path.exists() or (fragment and fragment not in get_anchors(path))
    ]
    assert broken_links == []


@pytest.mark.parametrize("page", PAGES)
def test_repository_paths_exist(page):
    paths = REPOSITORY_PATH.findall("\n".join(get_code_spans(page) + get_code_blocks(page, "sh")))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_readme_links_to_every_page():
    linked_paths = {path for path, _ in get_relative_links("README.md")}
    assert set((ROOT / "docs").glob("*.md")) - linked_paths == set()
