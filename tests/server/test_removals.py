"""Replacing and deleting a bank say what goes, and take nothing from another bank."""

import json
from dataclasses import replace

import pytest

from faqserve.banks.archive import load_bank
from faqserve.banks.retiring import restore, retired_ids
from faqserve.service.banks import BankUpload
from faqserve.service.contents import ExportQuery
from faqserve.service.idempotency import NO_KEY
from faqserve.service.rollbacks import roll_back
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.tables.sources import Upload
from faqserve_client import NotFoundError
from tests.server.conftest import one_store
from tests.server.samples import add_sample_bank, fitted, history_csv, questions_csv, told, truth, upload
from tests.servers import run_command, wait_until

TEXTS = Upload("questions.csv", questions_csv(40))
DONOR = replace(upload(questions=40), questions=TEXTS)
BORROWER = BankUpload(questions=TEXTS, donor="donor")
ONE_SCORE = BankUpload([Upload("one.csv", b"model,q0\nfirst,1\n")])


@one_store
def test_replacing_and_deleting_say_what_goes(api, tmp_path):
    with api.client() as client:
        add_sample_bank(client, "going")
        client.evaluate("going", "joined", lambda question: truth(question.id), budget=5, add_to_history=True)
        wait_until(lambda: client.bank("going")["version"] == 2)
        client.wait_for_bank("going")
        client.create_session("going", "running")
        client.add_bank("leaning", questions=("q.csv", questions_csv()), donor="going")

        (tmp_path / "fewer.csv").write_bytes(history_csv(6, 100))
        command = ["bank", "add", "going", tmp_path / "fewer.csv", "--replace", "--json", "--url", api.url]
        replaced = run_command(*command)
        assert replaced.returncode == 0
        assert replaced.stderr.splitlines() == [
            "warning: the new version lacks 2 models, 1 row that a session added, 20 questions, 100 "
            "questions' texts, 100 questions' groups and 100 questions' payloads. Version 2 keeps all of "
            "that, so you can roll back",
            "warning: 1 running session stays on an earlier version. Scores from there join the history "
            "only if the question, scale and settings are unchanged",
            "warning: 'leaning' borrows from this bank: later fits use a copy of version 2, as the new one "
            "has too few texts",
            "warning: `faqserve bank export going FILE.faqbank --version 2` gets back what was left out",
        ]
        removed = {kind: count for kind, count in json.loads(replaced.stdout)["removed"].items() if count}
        assert removed == {
            **{"models": 2, "session_rows": 1, "questions": 20},
            **dict.fromkeys(("texts", "groups", "payloads"), 100),
        }

        old = ("old.faqbank", client.download("/v1/banks/going/export", version=2))
        assert client.add_bank("going", old, replace=True)["models"] == 9
        client.add_bank("leaning-too", questions=("q.csv", questions_csv()), donor="going", wait=False)
        going = client.request("GET", "/v1/banks/going/deletion")
    assert going.pop("sentence") == (
        "Deleting bank 'going' removes 4 versions, 2 sessions (1 running) and 4 jobs. The latest version has "
        "9 models and 120 questions, which go with all their scores and texts. So do the rows that 1 session "
        "added to the history. 'leaning-too' borrows from this bank, and will keep a copy of the latest "
        "version to borrow from."
    )
    deleted = api.http.delete("/v1/banks/going")
    assert deleted.status_code == 204
    assert json.loads(deleted.headers["faqserve-removed"]) == going | {"borrowers": 1, "studies": 0}


def test_a_replacement_counts_holes_weights_and_settings_and_is_silent_when_nothing_goes(service):
    weighted = Upload("q.csv", b"question,weight\nq0,2\nq1,1\n")
    whole = BankUpload([Upload("h.csv", b"model,q0,q1\na,1,0\nb,1,1\n")], weighted, settings={"task": "t"})
    holed = BankUpload([Upload("h.csv", b"model,q1,q0\na,,1\nb,1,1\n")])
    assert service.banks.replace("b", whole)["warnings"] == []
    [warning] = service.banks.replace("b", holed)["warnings"]
    assert "lacks 1 score of a model that stays, 1 question's weight and 1 recorded setting." in warning
    assert service.banks.replace("b", whole)["warnings"] == []


def borrowing(service):
    service.banks.replace("donor", DONOR)
    service.banks.replace("cold", BORROWER)
    summary = fitted(service, "cold")["summary"]
    assert summary["borrowed"] and summary["borrowing"]["matched"] == 40
    return summary


def test_a_borrower_keeps_its_factors_when_its_donor_is_deleted(service):
    summary = borrowing(service)
    service.banks.delete("donor")
    session = service.sessions.create(NewSession(bank="cold", model="m", add_to_history=True, budget=3))["id"]
    asked = service.live.take_turn(session, Turn(ask=3))["questions"]
    service.live.take_turn(session, told({question["id"]: 1.0 for question in asked}))
    wait_until(lambda: service.banks.get("cold")["version"] == 2)
    assert fitted(service, "cold")["summary"] == summary

    # Another bank that happens to get the name is not the donor.
    service.banks.replace("donor", ONE_SCORE)
    service.banks.append("cold", ONE_SCORE)
    assert fitted(service, "cold")["summary"] == summary

    warnings = service.banks.replace("cold", BankUpload(questions=TEXTS))["warnings"]
    assert "the new version no longer borrows from 'donor', as the last one did" in warnings
    assert not fitted(service, "cold")["summary"]["borrowed"]


def test_a_borrower_keeps_its_factors_when_its_donor_loses_its_texts(service):
    summary = borrowing(service)
    service.banks.replace("donor", upload(questions=40))
    service.banks.append("cold", ONE_SCORE)
    assert fitted(service, "cold")["summary"] == summary


def test_a_queued_fit_outlasts_its_donor_and_the_copy_goes_with_the_borrower(make_service):
    service = make_service(start=False)
    service.banks.replace("donor", DONOR)
    service.banks.replace("cold", BORROWER)
    service.banks.delete("donor")
    service.start()
    cold = fitted(service, "cold")
    assert cold["status"] == "ready" and cold["summary"]["borrowed"]
    service.banks.delete("cold")
    with service.database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM blobs").scalar() == 0


@pytest.mark.parametrize("fate", ["deleted", "deleted, and its name taken", "emptied"])
def test_a_rollback_goes_on_borrowing_whatever_became_of_the_donor(service, fate):
    summary = borrowing(service)
    service.banks.replace("cold", BankUpload(questions=TEXTS))
    if "deleted" in fate:
        service.banks.delete("donor")
    if fate != "deleted":
        other = replace(upload(models=3, questions=40), questions=TEXTS)
        service.banks.replace(
            "donor", BankUpload([Upload("z.csv", b"model,z\na,1\n")]) if fate == "emptied" else other
        )
    assert roll_back(service, "cold", 1, NO_KEY)["donor"] == "donor"
    assert fitted(service, "cold")["summary"] == summary
    service.banks.append("cold", ONE_SCORE)
    assert fitted(service, "cold")["summary"] == summary


def test_a_rollback_follows_a_donor_that_still_exists(service):
    borrowing(service)
    service.banks.append("cold", ONE_SCORE)
    roll_back(service, "cold", 1, NO_KEY)
    assert service.banks.deletion("donor")["borrowers"] == ["cold"]


def table(history, questions=None):
    return BankUpload([Upload("h.csv", history)], questions and Upload("q.csv", questions))


def stored(service):
    """The retired ids, and each model's scores with theirs."""
    bank = load_bank(service.contents.export("b", ExportQuery())[1])
    whole = restore(bank)
    ids = [question.id for question in whole.questions]
    rows = {row.name: zip(*whole.cells.row(n), strict=True) for n, row in enumerate(whole.rows)}
    return retired_ids(bank), {name: {ids[at]: score for at, score in own} for name, own in rows.items()}


FIRST = table(b"model,q0,q1\na,1,0\nb,0,1\n", b"id,text\nq0,Zero?\nq1,One?\n")
BOTH = {"a": {"q0": 1, "q1": 0}, "b": {"q0": 0, "q1": 1}}
REPLACEMENTS = {
    "the same files": (FIRST, ["q1"], BOTH),
    "a table without the question": (table(b"model,q0\na,1\nb,0\n"), ["q1"], BOTH),
    "another score, a hole and a new model": (
        table(b"model,q1,q0\na,1,1\nb,,0\nc,0,0\n"),
        ["q1"],
        BOTH | {"a": {"q0": 1, "q1": 1}, "c": {"q0": 0, "q1": 0}},
    ),
    "the question reworded": (
        replace(FIRST, questions=Upload("q.csv", b"id,text\nq0,Zero?\nq1,1?\n")),
        [],
        BOTH,
    ),
    "another benchmark": (table(b"model,x\na,1\n"), [], {"a": {"x": 1}}),
    "another scale": (replace(table(b"model,q0\na,10\n"), scale=(0, 10)), ["q1"], {"a": {"q0": 1}}),
}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("case", REPLACEMENTS)
def test_a_replacement_keeps_retired_questions_and_their_scores(make_service, case):
    service, (files, *expected) = make_service(start=False), REPLACEMENTS[case]
    service.banks.replace("b", FIRST)
    service.banks.retire("b", ["q1"], "retire")
    warnings = " ".join(service.banks.replace("b", files)["warnings"])
    assert list(stored(service)) == expected
    assert ("1 retired question counts again" in warnings) == (case == "the question reworded")
    assert roll_back(service, "b", 1, NO_KEY) and stored(service) == ([], BOTH)


@one_store
def test_a_finished_suite_outlasts_one_of_its_banks(api):
    with api.client() as client:
        for name in ("leaving", "staying"):
            add_sample_bank(client, name)
        row = next(client.items("/v1/banks/staying/rows"))["name"]
        tasks = {
            name: {"bank": bank, "reference": row}
            for name, bank in (("gone", "leaving"), ("kept", "staying"))
        }
        id = client.evaluate_suite(
            tasks, "m", lambda _, one: truth(one.id), budget=20, name="nightly"
        ).study_id
        path = f"/v1/studies/{id}"
        before = client.request("GET", path)
        questions = client.request("GET", f"{path}/export", params={"part": "questions"})["rows"]
        scores = client.request("GET", f"{path}/references", params={"reference": row})["reference"]["tasks"]
        assert "1 suite or race: 'nightly'" in client.request("GET", "/v1/banks/leaving/deletion")["sentence"]
        client.request("DELETE", "/v1/banks/leaving")

        now = client.request("GET", path)
        assert now == before | {"deleted": ["gone"], "view": now["view"]}
        assert (now["view"]["tables"], now["view"]["next_step"]) == (before["view"]["tables"], None)
        after = client.request("GET", f"{path}/export", params={"part": "questions"})
        assert after["rows"] == [one for one in questions if one[0] == "kept"] != []
        assert "The questions of gone went with a bank that was deleted." in after["notes"]
        reference = client.request("GET", f"{path}/references", params={"reference": row})["reference"]
        assert (reference["tasks"], reference["overall"]) == ({"kept": scores["kept"]}, None)
    for part in ("report", "export", "export?part=questions&format=csv"):
        assert api.http.get(f"{path}/{part}").status_code == 200
    flips = run_command("flips", id, "--url", api.url, "--json")
    assert len(json.loads(flips.stdout)["items"]) == 1 and "'gone' is left out" in flips.stderr


@one_store
def test_a_run_whose_bank_is_deleted_does_not_promise_its_scores(api):
    with api.client() as client:
        add_sample_bank(client, "doomed")

        def score(_):
            api.http.delete("/v1/banks/doomed")
            return 1

        with pytest.raises(NotFoundError) as caught:
            client.evaluate("doomed", "m", score)
    assert [note for note in caught.value.__notes__ if "kept" in note or "deleted" in note] == [
        "The run has been deleted from the server, by itself or with its bank, and its scores with it."
    ]
