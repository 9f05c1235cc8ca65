import re
from html.parser import HTMLParser

import pytest

from faqserve.analyses.kinds import ANALYSES
from faqserve.reports.analyses import render_report
from faqserve.reports.page import number
from faqserve.tables.reading import read_table
from tests.analyses.examples import OPTIONS, example

AWKWARD = '<script>"$\\x{$ id="名'
LABEL_COLUMNS = {"compare": "system", "factorial": "model", "error-budget": "judge", "dependence": "prompt"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip() and self.lasttag not in ("style", "title"):
            self.texts.append(data)


@pytest.mark.parametrize("kind", ANALYSES)
def test_a_report_opens_with_its_finding_and_keeps_text_as_text(kind):
    frame, analysis, steps = example(kind), ANALYSES[kind], []
    frame[LABEL_COLUMNS[kind]] = AWKWARD + frame[LABEL_COLUMNS[kind]]
    options = analysis.options.parse(OPTIONS[kind])
    result = analysis.run(read_table(frame), options, lambda fraction, step: steps.append(fraction))
    assert steps == sorted(steps) and steps[-1] == 1
    page = Page(render_report(kind, result))

    assert page.texts[:2] == [analysis.question, result.finding]
    assert page.tags.count("svg") >= 2
    assert "script" not in page.tags
    assert any(AWKWARD in text for text in page.texts)
    assert not re.search(r"\b(nan|inf|None)\b", " ".join(page.texts))
    ids = [value for name, value in page.attributes if name == "id"]
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    assert len(ids) == len(set(ids))
    assert all(link.startswith("data:") or link[1:] in ids for link in links)


def test_numbers_as_people_read_them():
    cells = [12020, 0.123456, -0.0, float("nan"), None, True]
    assert [number(cell) for cell in cells] == ["12,020", "0.1235", "0", "–", "–", "yes"]
