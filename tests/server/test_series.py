"""Which run `last-pass` finds, what a series shows, and pruning, on both stores."""

import itertools
import json
from contextlib import closing

import pytest

from faqserve.store import blobs
from faqserve.store.schema import open_database
from faqserve_client import InvalidRequestError, NotFoundError
from tests.server.samples import add_sample_bank, truth
from tests.servers import wait_until

_numbers = itertools.count()
GATE = {"reference": "last-pass", "margin": 0.2}


@pytest.fixture
def client(api):
    with api.client() as connected:
        yield connected


@pytest.fixture
def bank(client):
    add_sample_bank(client, name := f"nightly-{next(_numbers)}")
    return name


def broken(question):
    return 0.0


def good(question):
    return truth(question.id)


def night(client, bank, name, model=good, **settings):
    result = client.evaluate(bank, name, model, progress=False, seed=1, batch_size=1, **GATE | settings)
    return client.session(result.session_id)


def score_all(session):
    while asked := session.ask(10):
        session.tell({question.id: good(question) for question in asked})


def last_pass(client, bank):
    return client.request("GET", f"/v1/banks/{bank}/series")["last_pass"]


def test_only_a_whole_run_that_passed_or_had_no_gate_is_the_reference(client, bank):
    first = night(client, bank, "first")
    assert (
        first.info["view"]["outcome"] is None and "is the reference for the next" in first.info["conclusion"]
    )
    second = night(client, bank, "second")
    assert second.info["view"]["outcome"] == "pass" and second.info["reference"] == first.id

    assert night(client, bank, "failed", broken).info["view"]["outcome"] == "fail"
    assert night(client, bank, "undecided", margin=0.001).info["view"]["outcome"] == "undecided"
    client.create_session(bank, "cancelled", **GATE).ask(5)
    stopped = client.create_session(bank, "stopped")
    stopped.tell({question.id: 1 for question in stopped.ask(3)})
    stopped.stop()
    client.select_best(bank, ["a", "b"], lambda model, question: model == "a", progress=False)
    assert last_pass(client, bank) == second.id

    third = night(client, bank, "third")
    assert [(one.name, one.session) for one in third.result.comparisons] == [
        ("second", second.id),
        ("first", first.id),
    ]
    ungated = client.evaluate(bank, "ungated", good, budget=40, progress=False)
    assert last_pass(client, bank) == ungated.session_id
    cells = {
        row["cells"][0]: row["cells"][-1]
        for row in client.request("GET", f"/v1/banks/{bank}/series")["table"]["rows"]
    }
    assert list(cells.values()) == ["Passes", "Unfinished", "No verdict", "Fails", "Passes", "First run"]


def test_a_run_from_outside_never_restarts_a_series_unsaid(client, bank):
    client.evaluate(bank, "before", good, budget=60, seed=1, progress=False)
    night(client, bank, "first", max_drift=0.3)
    assert "series begins" not in night(client, bank, "second").info["conclusion"]
    stray = client.evaluate(bank, "stray", broken, budget=60, seed=1, progress=False)
    with pytest.raises(InvalidRequestError, match=f"'stray', is no run of the series.*{stray.session_id}"):
        night(client, bank, "third", broken, max_drift=0.3)
    assert "The series begins with this reference" in night(client, bank, "third", broken).info["conclusion"]


def test_a_first_night_says_if_it_is_no_reference_or_a_small_one(client, bank):
    stopped = client.create_session(bank, "stopped", **GATE)
    stopped.tell({question.id: 1 for question in stopped.ask(3)})
    stopped.stop()
    assert "it is no reference either" in stopped.info["conclusion"] and last_pass(client, bank) is None
    short = {"margin": 0.05, "width": 0.5}
    assert "the next run may get no verdict" in night(client, bank, "short", **short).info["conclusion"]
    suite = client.evaluate_suite([bank], "m", lambda _, one: good(one), series=True, progress=False, **short)
    assert "the next run may get no verdict" in client.study(suite.study_id).info["view"]["detail"]


def test_a_task_that_passed_in_a_suite_that_failed_is_no_reference(client, bank):
    add_sample_bank(client, other := f"{bank}-b")
    tasks = {name: {"bank": name, "reference": "last-pass"} for name in (bank, other)}

    def suite(score, tasks=tasks, **settings):
        return client.evaluate_suite(tasks, "m", score, margin=0.2, progress=False, seed=1, **settings)

    first = suite(lambda task, question: good(question))
    failed = suite(lambda task, question: task == bank and good(question))
    assert (first.gate, failed.gate, failed.tasks[bank].verdict) == (None, "fail", "above")
    assert last_pass(client, bank) == first.tasks[bank].session_id
    by_id = suite(
        lambda task, question: good(question),
        {name: {"bank": name, "reference": first.study_id} for name in tasks},
    )
    assert by_id.gate == "pass" and by_id.calls < first.calls


def test_a_reference_with_other_settings_is_refused(client, bank):
    night(client, bank, "first", tags=["settings:aaa", "metric:acc"])
    for tags, message in ((["settings:bbb"], "with other settings"), (["metric:f1"], "by 'acc', not 'f1'")):
        with pytest.raises(InvalidRequestError, match=message):
            night(client, bank, "second", tags=tags)
    anew = night(client, bank, "second", tags=["settings:bbb"], reference=None, series=True)
    assert night(client, bank, "third", tags=["settings:bbb"]).info["reference"] == anew.id


def test_pruning_keeps_what_the_next_night_needs(client, bank):
    first, second, third = (night(client, bank, name) for name in ("first", "second", "third"))
    failed = [night(client, bank, "failed", broken) for _ in range(2)]
    other = client.evaluate(bank, "no night", broken, threshold=0.5, progress=False)
    ours = {one.id for one in (first, second, third, *failed)} | {other.session_id}
    for dry_run in (True, False):
        pruned = client.request("POST", "/v1/series/prune", params={"keep": 1, "dry_run": dry_run})
        assert ours & set(pruned["sessions"]) == {second.id, failed[0].id}
    with pytest.raises(NotFoundError):
        client.session(second.id)
    assert third.flips()["difference"]["low"] == third.result.comparisons[0].low
    assert [one.name for one in night(client, bank, "next").result.comparisons] == ["third", "first"]


def test_a_packed_gate_goes_on_with_the_references_draws(api, client, bank):
    reference = client.evaluate(bank, "reference", good, budget=90, seed=2, progress=False)
    gate = client.create_session(bank, "m", reference=reference.session_id, margin=0.01, budget=20)
    score_all(gate)
    theirs = [draw["question"] for draw in client.session(reference.session_id).draws()]
    client.request("DELETE", f"/v1/sessions/{reference.session_id}")
    with closing(open_database(api.database)) as store:

        def is_packed():
            with store.read() as connection:
                return len(json.loads(blobs.get(connection, gate.id, "settings"))["reference_draws"]) == 70

        wait_until(is_packed)
    api.kill()
    api.start()
    gate.extend(budget=95)
    score_all(gate)
    assert [draw["question"] for draw in gate.draws()][:90] == theirs
