"""The manual's links, its tables of settings and results, and the examples in docstrings."""

import doctest
import re
from importlib import import_module
from urllib.parse import unquote, urlsplit

import pytest
from pydantic import TypeAdapter

from faqserve.adaptive.sessions.results import Result
from faqserve.api.requests import SessionRequest
from tests.docs.pages import CODE, PAGES, ROOT, blocks_of, tokens_of


def links_of(page):
    spans = [span for token in tokens_of(page) for span in token.children or ()]
    addresses = [
        urlsplit(address) for span in spans if (address := span.attrGet("href") or span.attrGet("src"))
    ]
    return [
        (((ROOT / page).parent / unquote(link.path)).resolve() if link.path else ROOT / page, link.fragment)
        for link in addresses
        if not link.scheme
    ]


def anchors_of(page):
    """As GitHub makes them."""
    tokens = tokens_of(page)
    titles = [tokens[place + 1].content for place, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    for target, anchor in links_of(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors_of(target), f"{target}#{anchor}"


def test_the_readme_links_every_page():
    assert {ROOT / page for page in PAGES if page.startswith("docs/")} <= dict(links_of("README.md")).keys()


@pytest.mark.parametrize("page", PAGES)
def test_no_block_escapes_being_run_or_marked(page):
    """A block called `bash`, or one that is only indented, would be passed over in silence."""
    for block in blocks_of(page):
        assert block.excuse or block.language in (*CODE, "text", "csv"), block.place
    # The method's indented blocks are formulas.
    assert page == "docs/method.md" or all(token.type != "code_block" for token in tokens_of(page))


def first_column(heading):
    text = (ROOT / "docs/reference/sessions.md").read_text(encoding="utf-8")
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return sorted(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)\|", section, re.MULTILINE))))


def test_the_table_of_settings_is_the_codes():
    assert first_column("Settings") == sorted(SessionRequest.model_fields)


def test_the_table_of_the_result_is_the_codes():
    assert first_column("The result") == sorted(
        TypeAdapter(Result).json_schema(mode="serialization")["properties"]
    )


WITH_DOCTESTS = [
    ".".join(path.relative_to(package.parent).with_suffix("").parts)
    for package in (ROOT / "faqserve", ROOT / "clients/faqserve_client")
    for path in sorted(package.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def test_the_examples_in_docstrings():
    outcomes = {name: doctest.testmod(import_module(name)) for name in WITH_DOCTESTS}
    assert outcomes["faqserve.adaptive.sessions.session"].attempted
    assert not [name for name, outcome in outcomes.items() if outcome.failed]
