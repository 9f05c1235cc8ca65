"""Every example in a release's docs still runs, or has its upgrade step in the changelog.

The examples are stored beside this file, since a checkout may have no history. `tests/docs` runs those
that today's docs still have word for word.
"""

import json
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, ROOT, Block, examples_of
from tests.docs.test_examples import LONG_PAGES, TUTORIAL, run_blocks, tutorial_url
from tests.docs.test_examples import checkout as checkout
from tests.docs.test_examples import endpoint as endpoint
from tests.docs.test_examples import server as server

UPGRADE_STEPS: dict[tuple[str, str], str] = {}
"""For each example that no longer runs, by release and place: some words of its step in CHANGELOG.md."""

TODAY = {block.text for page in PAGES for block in examples_of(page)}


def blocks_to_run(release, recorded):
    """A page's changed examples, with the ones above them, whose files and variables they may use."""
    blocks = [
        Block(one["place"], one["language"], one["text"], None, "...".join(one["exit_codes"]))
        for one in recorded
        if (release, one["place"]) not in UPGRADE_STEPS
    ]
    while blocks and blocks[-1].text in TODAY:
        blocks.pop()
    return blocks


CHANGED_PAGES = [
    pytest.param(
        page,
        blocks,
        id=f"{path.parent.name}/{page}",
        marks=[pytest.mark.slow, pytest.mark.timeout(900)] * (page in LONG_PAGES),
    )
    for path in sorted(Path(__file__).parent.glob("*/examples.json"))
    for page, recorded in json.loads(path.read_text()).items()
    if (blocks := blocks_to_run(path.parent.name, recorded))
]


@pytest.mark.parametrize(("page", "blocks"), CHANGED_PAGES)
def test_an_example_that_the_docs_have_changed_still_runs(page, blocks, server, endpoint, monkeypatch):
    monkeypatch.setenv("FAQSERVE_URL", server.url)
    run_blocks(blocks, tutorial_url(monkeypatch) if page == TUTORIAL else server.url, endpoint)


def test_an_example_that_no_longer_runs_has_its_upgrade_step():
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert not [example for example, step in UPGRADE_STEPS.items() if step not in changelog]
