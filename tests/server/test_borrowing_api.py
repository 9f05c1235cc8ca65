"""A bank that borrows, on a server: what it says, what its donor's rows may do, and what it stores."""

from dataclasses import replace

import numpy as np

from faqserve.adaptive import fitting
from faqserve.banks.archive import dump_bank
from faqserve.banks.reading import read_bank
from faqserve.progress import silent
from faqserve.service.banks import BankUpload
from faqserve.service.jobs import fit
from faqserve.service.leaderboard import leaderboard
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.store import blobs, jobs
from faqserve.tables.sources import Upload
from tests.server.samples import fitted, questions_csv, told, upload
from tests.servers import wait_until


def test_public_rows_steer_and_are_credited_and_a_pruned_fit_comes_back_without_its_donor(make_service):
    service = make_service()
    table = read_bank(upload(questions=40).history)
    rows = tuple(replace(row, info={"catalog": "toy"}) for row in table.rows)
    public = replace(table, rows=rows, settings={"catalog": {"source": "a/b", "licence": "MIT"}})
    service.banks.replace("public", BankUpload([Upload("toy.faqbank", dump_bank(public))]))
    service.banks.replace("mine", BankUpload(questions=Upload("q.csv", questions_csv(40))))
    service.banks.append("mine", BankUpload(donor="public"))
    assert fitted(service, "mine")["summary"]["borrowing"]["sentence"].startswith("40 of 40 questions match")
    ranked = leaderboard(service, "public", "weighted")
    assert ranked["items"] == [] and "public history" in ranked["notes"][0]

    def run(**settings):
        session = service.sessions.create(NewSession(bank="mine", model="m", budget=30, seed=0, **settings))[
            "id"
        ]
        asked = [one["id"] for one in service.live.take_turn(session, Turn(ask=30))["questions"]]
        return asked, service.live.take_turn(session, told(dict.fromkeys(asked, 1.0)))["session"]

    asked, session = run(add_to_history=True)
    assert session["result"]["credit"] == "a/b (MIT)"
    assert "a/b (MIT)" in str(service.sessions.get(session["id"])["view"]["facts"])
    wait_until(lambda: service.banks.get("mine")["ready_version"] == 3)
    assert [entry["name"] for entry in leaderboard(service, "mine", "weighted")["items"]] == ["m"]

    with service.database.read() as connection:
        refit = jobs.find(connection, service.banks.version("mine", 3).job)
    assert list(refit.inputs["earlier"]) == [service.banks.version("mine", 2).id, "arrays"]

    service.banks.delete("public")
    borrowing = service.banks.version("mine", 2).id
    with service.database.write() as connection:
        blobs.remove(connection, [borrowing], "arrays")
    service = make_service()
    assert run(bank_version=2)[0] == asked


def test_a_donor_is_fitted_again_only_if_it_has_changed(monkeypatch):
    whole, fitted_rows, fit_history = read_bank(upload(questions=40).history), [], fitting._fit_history
    monkeypatch.setattr(
        fitting, "_fit_history", lambda bank, on: fitted_rows.append(len(bank.rows)) or fit_history(bank, on)
    )

    def arrays(own, lent, **earlier):
        fitted_rows.clear()
        inputs = {"bank": dump_bank(whole.with_rows(own)), "donor": dump_bank(whole.with_rows(lent))}
        return fit.run({"embedding": "tfidf"}, inputs | earlier, silent).files["arrays"]

    first, afresh = arrays([], [1, 2, 3, 4]), arrays([0], [1, 2, 3, 4])
    again = arrays([0], [1, 2, 3, 4], earlier=first)
    assert fitted_rows == [1]
    ours, theirs = (fit.load_fitted(whole.with_rows([0]), one).to_arrays() for one in (again, afresh))
    np.testing.assert_equal(ours, theirs)
    arrays([0], [1, 2, 3, 5], earlier=first)
    assert fitted_rows == [1, 4]
