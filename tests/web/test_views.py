"""The dashboard gives the same verdict, bar, reference and count of calls as every other form of a result."""

import re

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from faqserve_client._runner.report import Report
from faqserve_client._views.model import plain
from faqserve_client.cli import app
from tests.server.test_views import CASES, Model, words_of
from tests.web.conftest import calls, cell, figure, rows_of


def shown(text):
    """A view's text as the page has it, which sets minus signs."""
    return re.sub(r"(?<![\w-])-(?=\d)", "−", plain(text))


def expect_badges(place, view):
    badges = place.locator(".badges .badge")
    expect(badges).to_have_class([f"badge {badge.tone}" for badge in view.badges])
    expect(badges).to_contain_text([shown(badge.text) for badge in view.badges])


def expect_the_whole_view(page, view, url):
    expect(page.get_by_role("heading", level=1)).to_have_text(shown(view.title))
    expect(page.locator(".lead")).to_have_text(shown(view.headline))
    expect_badges(page, view)
    result = page.get_by_role("region", name="Result")
    next_step = re.sub(r"(`faqserve [^`]*)`", rf"\1 --url {url}`", view.next_step or "")
    for text in filter(None, (view.detail, next_step, *view.notes)):
        expect(result).to_contain_text(shown(text))
    for fact in (*view.figures, *view.facts):
        expect(figure(result, re.escape(fact.label))).to_contain_text(shown(fact.value))
    for table in view.tables:
        for place, heading in enumerate(table.header):
            if any(texts := [shown(row.cells[place]) for row in table.rows]):
                expect(cell(rows_of(page, table.title), heading)).to_contain_text(texts)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_dashboard_agrees_with_the_terminal_markdown_and_html(page, visit, site, client, case):
    model = Model()
    run = case.run(client, model)
    report = Report.of(run, {})
    visit(f"{run.collection}/{run.id}")
    expect_the_whole_view(page, report.view, site.url)

    # These are read off the page, and then sought in the other forms.
    verdict, count = page.locator(".lead").inner_text(), calls(page).inner_text()
    bars = page.locator("dd, td").filter(has_text=re.compile("^at (least|most) ")).all_inner_texts()
    references = figure(page, "Reference").all_inner_texts()
    assert case.headline in verdict and count == f"{model.calls:,}"
    assert {bar.strip() for bar in bars} == {case.bar} - {None}
    assert references == ([f"{case.reference} with a margin of 0.2"] if case.reference else [])
    forms = {
        "terminal": CliRunner().invoke(app, [run.noun, "show", run.id, "--url", site.url]).stdout,
        "Markdown": report.to_markdown(),
        "HTML": site.http.get(f"/v1/{run.collection}/{run.id}/report").raise_for_status().text,
    }
    for name, text in forms.items():
        words = words_of(text).replace("(", "")
        for said in (verdict, f"Calls {count} ", *bars, *(f"Reference {one}" for one in references)):
            assert said in words, name

    visit(run.collection)
    listed = page.get_by_role("row").filter(has=page.locator(f'a[href$="{run.id}"]'))
    expect_badges(listed, report.view)
    expect(cell(listed, "Calls").locator("> span")).to_have_text(count)
