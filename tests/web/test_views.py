"""The dashboard gives the same verdict, bar, reference and count of calls as the view of a result."""

import re

import pytest
from playwright.sync_api import expect

from faqserve_client._views.model import ResultView, plain
from tests.server.test_views import CASES, Model
from tests.web.conftest import calls, cell, figure, rows_of

KINDS = ("a passed gate", "lower is better", "a pair", "a failed task", "a paired suite", "a decided race")


def shown(text):
    """A view's text as the page has it, which sets minus signs."""
    return re.sub(r"(?<![\w-])-(?=\d)", "−", plain(text))


def expect_badges(place, view):
    expect(place.locator(".badges .badge")).to_contain_text([shown(badge.text) for badge in view.badges])
    tones = [re.compile(f"^badge {badge.tone}$") for badge in view.badges]
    expect(place.locator(".badges .badge")).to_have_class(tones)


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_and_the_list_agree_with_the_view(page, visit, client, kind):
    case, model = CASES[kind], Model()
    run = case.run(client, model)
    view = ResultView.from_dict(client.request("GET", f"/v1/{run.collection}/{run.id}")["view"])
    assert view.outcome == case.outcome and case.headline in plain(view.headline)

    visit(f"{run.collection}/{run.id}")
    expect(page.get_by_role("heading", level=1)).to_have_text(shown(view.title))
    expect(page.locator(".lead")).to_have_text(shown(view.headline))
    expect_badges(page, view)
    expect(calls(page)).to_have_text(f"{model.calls:,}")
    result = page.get_by_role("region", name="Result")
    for text in filter(None, (view.detail, view.next_step, *view.notes)):
        expect(result).to_contain_text(shown(text))
    for fact in (*view.figures, *view.facts):
        expect(figure(result, re.escape(fact.label))).to_contain_text(shown(fact.value))
    if case.bar:
        expect(page.locator("dd, td").filter(has_text=case.bar).first).to_be_visible()
    if case.reference:
        expect(figure(page, "Reference")).to_have_text(f"{case.reference} with a margin of 0.2")
    for table in view.tables:
        for place, heading in enumerate(table.header):
            if any(texts := [shown(row.cells[place]) for row in table.rows]):
                expect(cell(rows_of(page, table.title), heading)).to_contain_text(texts)

    visit(run.collection)
    listed = page.get_by_role("row").filter(has=page.locator(f'a[href$="{run.id}"]'))
    expect_badges(listed, view)
    expect(cell(listed, "Calls").locator("> span")).to_have_text(f"{model.calls:,}")
