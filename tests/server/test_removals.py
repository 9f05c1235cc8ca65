"""Replacing and deleting a bank say what goes, and take nothing from another bank."""

import json
from dataclasses import replace

from faqserve.service.banks import BankUpload
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.tables.sources import Upload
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
    assert json.loads(deleted.headers["faqserve-removed"]) == going | {"borrowers": 1}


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
