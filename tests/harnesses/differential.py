"""Runs a harness and its adapter to the last question on one task, and compares what they did."""

import json
import zlib
from pathlib import Path

import pytest

import faqserve
from faqserve.banks.archive import dump_bank
from faqserve_client._runner.banks import bank_questions
from tests.harnesses.conftest import row_scores, scores_of


def noise(*parts) -> int:
    """The same for the same prompt, and another if one character of it differs."""
    return zlib.crc32(json.dumps(parts, default=str, sort_keys=True).encode())


def assert_same_as_harness(client, report, figure, logs, **choice):
    """The headline and each question's score are the harness's, and its logs make the same bank."""
    assert report.result.stop_reason == ("exhausted" if report.result.target == "run" else "budget")
    assert report.result.labels == report.result.questions
    assert report.result.estimate == pytest.approx(figure, abs=1e-9)
    history, scores = faqserve.read_bank(logs, **choice), scores_of(client, report.session_id)
    assert scores == pytest.approx(row_scores(history), abs=1e-9)
    assert len(set(scores.values())) > 1, "a model that scores alike everywhere would prove little"
    bank = client.bank(report.session["bank"])
    assert bank["settings"] == history.settings
    stored = {q.id: q.data for q in bank_questions(client, bank)}
    assert stored == {q.id: q.data for q in history.questions}
    appended = client.add_bank(bank["name"], (f"{Path(logs).name}.faqbank", dump_bank(history)), wait=False)
    assert appended["questions"] == len(scores)
    weighted = sum(q.weight * scores[q.id] for q in history.questions) / history.weights.sum()
    assert weighted == pytest.approx(figure, abs=1e-9)
