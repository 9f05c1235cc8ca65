"""What people are shown of a result: the interval that may be quoted, the cost, and the verdict."""

import re
from decimal import Decimal

import pytest

from faqserve_client._runner.report import Report
from tests.server.samples import QUESTIONS, history_csv, truth
from tests.servers import wait_until

pytestmark = pytest.mark.parametrize("api", ["sqlite"], indirect=True)

TRUE_SCORE = sum(truth(f"q{number}") for number in range(QUESTIONS)) / QUESTIONS


@pytest.fixture
def client(api):
    with api.client() as connected:
        yield connected


@pytest.fixture
def shown(api):
    """A session's text in the terminal, the Markdown summary and the report."""

    def texts(session):
        ours = Report.of(session, {})
        report = api.http.get(f"/v1/sessions/{session.id}/report").raise_for_status().text
        return {
            "terminal": ours.to_text(),
            "summary": ours.to_markdown(),
            "report": re.sub(r"<(svg|style).*?</\1>", "", report, flags=re.S),
        }

    return texts


def run(client, labels=QUESTIONS, score=truth, baseline_score=None, bank="sample", **settings):
    session = client.create_session(bank, "shown", **{"seed": 0} | settings)
    while not session.finished and session.result.scored < labels:
        ids = [question.id for question in session.ask(min(5, labels - session.result.scored))]
        session.tell({id: score(id) for id in ids}, baseline_score and {id: baseline_score(id) for id in ids})
    return session


@pytest.mark.parametrize("settings", [{}, {"method": "paper", "budget": 40}], ids=["running", "paper"])
def test_the_anytime_interval_is_shown_where_the_fixed_one_does_not_hold(client, shown, settings):
    session = run(client, 40, **settings)
    result = session.result
    assert result.anytime_low < result.low - 0.01
    for text in [session.line, *shown(session).values()]:
        assert f"{result.anytime_low:.3f}" in text and "95% anytime interval" in text
        assert f"{result.low:.3f}" not in text
    assert session.info["result"]["quoted"] == {
        "estimate": result.estimate,
        "low": result.anytime_low,
        "high": result.anytime_high,
        "interval": "anytime",
    }


def test_a_row_from_the_published_method_keeps_the_interval_that_holds(client):
    client.add_bank("paper-row", ("history.csv", history_csv()))
    session = run(client, bank="paper-row", method="paper", budget=40, add_to_history=True)
    [row] = wait_until(lambda: list(client.items("/v1/banks/paper-row/rows", model="shown")))
    assert (row["low"], row["high"]) == (session.result.anytime_low, session.result.anytime_high)


def test_the_cost_is_the_share_of_a_full_run_and_never_a_negative_saving(client, shown):
    session = client.create_session("sample", "wasteful", budget=90, seed=0)
    # With every other one of the last 60 missing, only the scores up to the first few gaps can count.
    asked = session.ask(90)
    session.tell({question.id: truth(question.id) for question in asked[:30] + asked[31::2]})
    result = session.stop()
    assert (result.labels, result.scored) == (35, 60) and result.labels_saved < 0
    assert session.line.startswith("60 calls, 50% of a full run")
    for text in shown(session).values():
        assert "50% of a full run" in text and f"{result.random_labels / 60:.2f} times as many" in text
        assert "saved" not in text and str(result.labels_saved) not in re.findall(r"(?<!\w)-\d+", text)
        assert "The groups hold 35 of the 60 scores: the rest came too late to count." in text


def test_labels_on_questions_without_a_group_are_explained(client, shown):
    rows = (f"q{number},{['', 'b', 'c'][number % 3]}" for number in range(QUESTIONS))
    questions = ("questions.csv", "\n".join(["question,group", *rows]).encode())
    client.add_bank("partly-grouped", ("history.csv", history_csv()), questions=questions)
    session = run(client, bank="partly-grouped", budget=60)
    grouped = sum(int(draw["question"][1:]) % 3 > 0 for draw in session.draws())
    for text in shown(session).values():
        assert f"hold {grouped} of the 60 scores: the rest are on questions without a group." in text


def test_a_gate_that_ends_on_its_budget_quotes_the_interval_that_its_verdict_needs(client, shown):
    free = run(client, budget=60).result
    bar = round(free.low - 0.01, 2)
    session = run(client, budget=60, threshold=bar)
    result = session.result
    assert (result.verdict, result.quoted.interval) == (None, "anytime") and result.low < bar < free.low
    assert session.info["conclusion"].startswith(
        f"With 95% confidence, the score cannot be placed above or below {bar}, and lies between "
        f"{result.low:.3f} and {result.high:.3f}: quote this anytime interval"
    )
    assert f"(budget spent, no verdict against {bar})" in shown(session)["terminal"]


@pytest.mark.parametrize("stop", [{"width": 0.2}, {"budget": 60}, {}], ids=["width", "budget", "exhausted"])
def test_no_stop_hides_the_verdict(client, shown, stop):
    session = run(client, baseline="worse", baseline_score=lambda id: 0.0, **stop)
    assert (session.result.verdict, session.result.stop_reason) == ("above", next(iter(stop), "exhausted"))
    assert "above 0" in session.line
    assert all("is above 0" in text for text in shown(session).values())


def test_an_exact_result_is_one_number(client, shown):
    session = run(client, score=lambda id: float(id in ("q0", "q1")))
    assert "| 0.017, exact |" in session.line
    for text in shown(session).values():
        assert "0.017" in text and not re.search(r"0\.016|0\.017(,| to) 0", text)


def test_zero_is_written_as_zero(client, shown):
    # 0.1 + 0.2 is not 0.3 in floating point, and a gate moves a bar at the scale's end just inside it.
    paired = run(client, score=lambda id: 0.3, baseline="same", baseline_score=lambda id: 0.1 + 0.2)
    gated = run(client, score=lambda id: 0.0, threshold=1e-14)
    assert -1e-15 < paired.result.estimate < 0
    for session in (paired, gated):
        assert "is exactly 0.000, which is equal to 0." in session.info["conclusion"]
        for text in shown(session).values():
            assert not re.search(r"-0\.000\b|\de-1\d\b", text)


def test_rounding_never_puts_a_score_on_the_wrong_side_of_the_bar(client):
    bar = round(TRUE_SCORE - 0.00002, 6)
    session = run(client, threshold=bar)
    [(score, said)] = re.findall(
        r"is exactly ([\d.]+), which is above ([\d.]+)\.$", session.info["conclusion"]
    )
    assert Decimal(score) > Decimal(said) == Decimal(str(bar))


def test_a_high_level_is_not_rounded_to_certainty(client, shown):
    for text in shown(run(client, budget=40, level=0.99999999)).values():
        assert "99.999999% " in text and "100% " not in text


def test_a_bank_of_three_questions_promises_no_gain(client):
    client.add_bank("tiny", ("history.csv", b"model,a,b,c\nm,1,0,1\n"))
    client.wait_for_job(client.request("POST", "/v1/banks/tiny/plan", json={"width": 0.05})["job"]["id"])
    planned = client.request("GET", "/v1/banks/tiny/plan", params={"width": 0.05})
    assert planned["width_gain"] is None
    assert (planned["plan"]["share_of_full_run"], planned["plan"]["label_ratio"]) == (1, 1)
