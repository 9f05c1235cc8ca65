"""Each view by keyboard, at a phone's width and in the dark."""

import pytest
from playwright.sync_api import expect

from tests.web.conftest import button

# The figures that are cut off, the controls that have no name, and the texts that are too faint to read.
FAULTS = """() => {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility());
  const cut = shown("td, dd").filter((one) => one.getBoundingClientRect().right > innerWidth);
  const nameless = shown("a, button, input, select, textarea")
    .filter((one) => !(one.labels?.length || one.ariaLabel || one.innerText.trim()));
  function light(colour) {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  }
  function ground(one) {
    const own = getComputedStyle(one).backgroundColor;
    return own.startsWith("rgba") ? ground(one.parentElement) : own;
  }
  const faint = shown("main :is(p, a, td, th, dt, small, label, button, .badge)").filter((one) => {
    const ratio = light(getComputedStyle(one).color) / light(ground(one));
    return Math.max(ratio, 1 / ratio) < 4.5;
  });
  const wide = document.documentElement.scrollWidth > innerWidth ? ["the page is too wide"] : [];
  const raw = document.body.innerText.match(/\\b(undefined|NaN|null|object Object)\\b/g) ?? [];
  return [...wide, ...raw, ...[...cut, ...nameless, ...faint].map((one) => one.outerHTML.slice(0, 150))];
}"""
CONTROLS = """() => [...document.querySelectorAll("main :is(a, button, input, select, textarea, summary)")]
  .filter((one) => one.checkVisibility() && !one.disabled).slice(0, 12)
  .map((one) => one.addEventListener("focus", () => (one.dataset.reached = ""))).length"""
PAGES = [
    *("sessions", "new-session", "studies", "new-suite", "new-race", "scores", "leaderboard/judged"),
    "new-labelling",
    *("leaderboard/plain?view=time", "banks", "banks/judged", "catalogue", "upload", "analyses", "jobs"),
    *("series/plain", "labels"),
]


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_each_view_leads_with_a_sentence_fits_and_takes_the_keyboard(page, visit, runs, width, scheme):
    page.set_viewport_size({"width": width, "height": 740})
    page.emulate_media(color_scheme=scheme)
    # Each bank that another test leaves would add a column, and a table of many scrolls sideways by design.
    shared = "bank=sample&bank=plain&bank=judged&bank=subjects"
    page.route("**/v1/scores", lambda route: route.continue_(url=f"{route.request.url}?{shared}"))
    for address in (*vars(runs).values(), *PAGES):
        page.evaluate("document.querySelector('h1')?.classList.add('left')")
        visit(address)
        expect(page.locator("h1:not(.left)")).to_be_visible()
        expect(page.locator(".lead").first).to_contain_text(".")
        expect(page.get_by_text("Loading…")).to_have_count(0)
        if address == runs.suite:
            # This menu comes with a later answer, and puts further stops in the way of the Tab key.
            expect(page.get_by_label("Compare with")).to_be_visible()
        assert page.evaluate(FAULTS) == [], address
        page.locator("main").focus()
        controls = page.evaluate(CONTROLS)
        for _ in range(controls + 4):
            page.keyboard.press("Tab")
        assert page.locator("[data-reached]").count() == controls > 0, address
    ground = "rgb(18, 21, 26)" if scheme == "dark" else "rgb(245, 246, 248)"
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == ground


def test_a_term_is_explained_where_it_stands(page, visit, client, runs):
    paper = client.create_session("sample", "published", method="paper", budget=40)
    page.set_viewport_size({"width": 360, "height": 740})
    note = page.locator("#meaning")
    for address, term, meaning in (
        (runs.running, "Calls", "each question takes two"),
        (runs.running, "full run", "every question of the benchmark"),
        (runs.running, "width", "high end less its low end"),
        (runs.race, "Tolerance", "too small to matter"),
        (f"sessions/{paper.id}", "paper", "The published method"),
    ):
        visit(address)
        button(page, term).first.focus()
        page.keyboard.press("Enter")
        expect(note).to_contain_text(meaning)
        expect(note).to_be_in_viewport(ratio=1)
        page.keyboard.press("Escape")
        expect(note).to_be_hidden()
