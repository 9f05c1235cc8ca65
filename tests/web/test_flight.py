"""The panel of calls in flight and of waves."""

from playwright.sync_api import expect

from tests.web.conftest import cell, figure, rows_of
from tests.web.test_dashboard import band_height
from tests.web.world import LLAMAS, answer, start_study


def test_a_stalled_estimate_names_the_question_that_it_waits_for(page, visit, client):
    session = client.create_session("plain", "stalled", seed=0)
    visit(f"sessions/{session.id}")
    panel = page.get_by_role("region", name="Calls in flight")
    expect(panel).to_contain_text("No call is in flight: the run waits for a worker")
    slow, dropped, *others = (question.id for question in session.ask(12))
    expect(figure(panel, "In flight")).to_contain_text("12")
    session.tell({id: answer(id) for id in others})
    client.request("POST", f"/v1/sessions/{session.id}/tell", json={"release": [dropped]})
    expect(panel).to_contain_text(f"1 call is in flight. 10 scores wait for {slow}, which was asked earlier")
    expect(rows_of(page, "Questions that are out")).to_have_text(
        [f"{slow}1with a worker", f"{dropped}2waits for a worker"]
    )
    session.stop()
    expect(panel).to_have_count(0)


def test_waves_are_listed_as_they_go_and_stay_at_the_finish(page, visit, client):
    session = client.create_session("judged", "batched", baseline="old", width=0.25, waves=3, seed=0)
    visit(f"sessions/{session.id}")
    expect(figure(page, "Wave")).to_contain_text("of at most 3, not yet begun")
    sizes = []
    while wave := [question.id for question in session.ask(1000)]:
        sizes.append(len(wave))
        expect(
            page.get_by_text(f"{2 * len(wave)} calls are in flight, in wave {len(sizes)}.")
        ).to_be_visible()
        expect(cell(rows_of(page, "Waves"), "Scored")).to_have_text([*map(str, sizes[:-1]), "0"])
        session.tell({id: answer(id) for id in wave}, {id: answer(id, salt="old") for id in wave})
    assert len(sizes) > 1
    expect(page.get_by_text(f"The run took {len(sizes)} of its 3 waves.")).to_be_visible()
    expect(cell(rows_of(page, "Waves"), "Questions")).to_have_text(list(map(str, sizes)))
    expect(figure(page, "Waves")).to_have_text("at most 3")
    page.set_viewport_size({"width": 360, "height": 740})
    number = cell(rows_of(page, "Waves"), "Wave").first
    assert number.evaluate("(one) => getComputedStyle(one, '::before').content") == '"Wave"'


def test_the_chart_of_a_watched_run_shows_its_first_wave(page, visit, client):
    session = client.create_session("plain", "in waves", width=0.05, waves=3, seed=0)
    with page.expect_request("**/events?*"):
        visit(f"sessions/{session.id}")
    session.tell({question.id: answer(question.id) for question in session.ask(1000)})
    expect(page.get_by_text("and may still move")).to_be_visible()
    expect(page.locator("canvas")).to_be_visible()
    assert band_height(page)[0] > 8


def test_a_sampled_run_says_why_its_interval_stands_still(page, visit, client):
    session = client.create_session("plain", "sampler", sampled=True, budget=900, seed=0)
    shown = []
    for count in (100, 40):
        session.tell({question: answer(question.id, salt=question.draw) for question in session.ask(count)})
        shown.append((session.result.anytime_low, session.result.anytime_high))
    assert shown[0] == shown[1]
    visit(f"sessions/{session.id}")
    expect(page.get_by_text("asked in sweeps, each of 200 questions or more")).to_contain_text("stands still")


def test_a_race_shows_which_models_have_calls_out(page, visit, client):
    id = start_study(client, kind="race", bank="plain", models=LLAMAS[:3], waves=2)
    asked = client.request("POST", f"/v1/studies/{id}/ask", json={"count": 1000})["questions"]
    visit(f"studies/{id}")
    expect(page.get_by_text(f"{len(asked)} calls are in flight, in wave 1.")).to_be_visible()
    counts = [str(sum(one["member"] == name for one in asked)) for name in LLAMAS[:3]]
    expect(cell(rows_of(page, "Questions that are out"), "Calls in flight")).to_have_text(counts)
    client.request("POST", f"/v1/studies/{id}/ask", json={"count": 1, "reclaim": True})
    expect(figure(page, "Waiting for a worker")).to_be_visible()
    client.study(id).stop()
    expect(page.get_by_text("The run took 1 of its 2 waves.")).to_be_visible()
