"""A run's first questions go out while its bank is being prepared, and the session then draws them."""

import json
import threading

import pytest

from faqserve_client import ClientError, InputError, ScoringError
from faqserve_client._runner.history import History
from faqserve_client.formats.opening import opening_order
from tests.harnesses.chat_mock import NEVER, number_in
from tests.harnesses.conftest import scores_of
from tests.harnesses.served import mock as mock
from tests.harnesses.served import run as run
from tests.harnesses.served import tasks as tasks
from tests.servers import wait_until


def only(*runners):
    return pytest.mark.parametrize("run", runners, indirect=True)


@pytest.fixture
def slow_bank(monkeypatch, mock):
    """`slow_bank(calls)` keeps the bank from being ready until the mock has had that many."""

    def hold(calls, then=lambda: None):
        def conclude(_):
            wait_until(lambda: len(mock.seen) >= calls)
            # Long enough for a call too many to show.
            threading.Event().wait(0.5)
            hold.seen = len(mock.seen)
            then()

        monkeypatch.setattr(History, "conclude", conclude)

    hold.seen = None
    return lambda *given: hold(*given) or hold


def test_the_session_draws_what_was_asked_and_pays_for_nothing_twice(run, client, mock, slow_bank, tmp_path):
    held = slow_bank(40)
    more = {"output_path": tmp_path, "log_samples": True} if run.__name__ == "with_lm_eval" else {}
    report = run("p70", 8, width=0.1, **more)
    draws, session = client.session(report.session_id).draws(), report.session
    ids = [question["id"] for question in client.items(f"/v1/banks/{session['bank']}/questions")]
    assert held.seen == session["opening"]["count"] == 4 / 0.1
    assert [draw["question"] for draw in draws[:40]] == opening_order(session["opening"]["key"], ids)[:40]
    asked = [number_in(body) for body in mock.seen]
    assert len(asked) == len(set(asked)) and report.result.stop_reason == "width"
    assert sum(draw["score"] for draw in draws[:40]) == sum(number % 100 < 70 for number in asked[:40])
    assert [draw["tokens"] for draw in draws[:40]] == [9] * 40
    # The calls that are cancelled at the finish are billed with the next score, if one still comes.
    billed = report.details["usage"]["requests"]
    assert report.result.scored <= session["result"]["tokens"] / 9 <= billed <= len(draws)
    if more:
        rows = map(json.loads, next(tmp_path.rglob("samples_*")).read_text().splitlines())
        assert {row["faqserve"]["question"] for row in rows} == scores_of(client, report.session_id).keys()
    elif logs := report.details.get("logs"):
        from inspect_ai.log import read_eval_log

        assert read_eval_log(logs[0], header_only=True).eval.metadata["faqserve"]["session"] == session["id"]


@only("endpoint")
@pytest.mark.parametrize(("rule", "most"), [({"budget": 12}, 12), ({"threshold": 0.3, "width": 0.02}, 30)])
def test_it_stays_within_a_budget_and_short_for_a_gate(run, slow_bank, rule, most):
    held = slow_bank(most)
    assert run("p70", 8, **rule).session["opening"]["count"] == held.seen == most


@only("endpoint")
def test_calls_that_are_under_way_go_on_in_the_session(run, client, bank, mock, slow_bank):
    # An answer before there is a session would make room for one more question in the opening.
    mock.interfere = lambda body: wait_until(lambda: list(client.items("/v1/sessions", bank=bank))) and None
    slow_bank(8)
    report = run("p70", 8, budget=20)
    assert report.session["opening"]["count"] == 8 and report.result.scored == len(mock.seen) == 20


@only("endpoint")
@pytest.mark.parametrize(
    "given", [{"draw_seed": 1}, {"sampled": True}, {"waves": 2}, {"max_tokens_total": 999}]
)
def test_runs_that_must_choose_every_question_wait(run, slow_bank, given):
    held = slow_bank(0)
    assert run("p70", 8, budget=5, **given).session["opening"] is None and held.seen == 0


@only("endpoint", "lm-eval")
@pytest.mark.parametrize(
    "given", [{"width": -1}, {"width": 5}, {"level": 2}, {"failure_score": 7}, {"tag": [""]}]
)
def test_a_run_that_will_be_refused_spends_nothing(run, mock, slow_bank, given):
    slow_bank(0)
    with pytest.raises(InputError):
        run("p70", 8, **given)
    assert not mock.seen


@only("endpoint")
def test_a_history_file_that_is_cut_short_spends_nothing(run, client, mock, tmp_path):
    client.add_bank("earlier", ("history.csv", b"model,q1,q2\na,1,0\n"))
    (tmp_path / "cut.faqbank").write_bytes(client.download("/v1/banks/earlier/export")[:-200])
    with pytest.raises(InputError, match="cut short"):
        run("p70", 8, history=tmp_path / "cut.faqbank")
    assert not mock.seen


@pytest.mark.parametrize("instead", [None, NEVER], ids=["answered", "hung up on"])
def test_calls_that_no_session_gets_are_owned_up_to(run, mock, slow_bank, instead):
    mock.interfere = lambda body: instead

    def fail():
        raise InputError("the disk is full")

    slow_bank(5, fail)
    with pytest.raises(ClientError, match="the disk is full") as stopped:
        run("p70", 8, budget=5)
    assert not isinstance(stopped.value, InputError)
    notes = " ".join(stopped.value.__notes__)
    assert "asked 5 questions while the bank was being prepared" in notes and "Spent: 5 requests" in notes


@only("endpoint")
def test_a_failure_ends_the_opening_and_the_scores_so_far_can_be_resumed(run, client, mock, slow_bank):
    mock.interfere = lambda body: (400, {}, {}) if len(mock.seen) == 4 else None
    held = slow_bank(4)
    with pytest.raises(ScoringError) as stopped:
        run("p100", 1, budget=20)
    assert held.seen == 4 and len(scores_of(client, stopped.value.session_id)) == 3
    assert run("p100", 1, session=stopped.value.session_id).result.scored == len(mock.seen) - 1 == 20
