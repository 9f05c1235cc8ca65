"""Tables as harnesses write them: nested fields, lists of samples, unnumbered repeats and folders."""

import json
from pathlib import Path

import pytest

import faqserve
from faqserve.banks.layouts import Columns
from faqserve.banks.reading import inspect_bank
from faqserve.errors import TableError
from faqserve.tables.sources import Upload

CASES = Path(__file__).parents[1] / "cases"


def rows(*files, **columns):
    """By each row's name: its number of scores, its mean and its epochs."""
    models = inspect_bank(*files, named=Columns(**columns)).to_dict()["models"]
    return {each["name"]: (each["observed"], round(each["mean"], 3), each["epochs"]) for each in models}


def csv(text, name="h.csv"):
    return Upload(name, text.encode())


def records(*items):
    return csv("\n".join(map(json.dumps, items)), "h.jsonl")


@pytest.mark.parametrize(
    ("files", "columns", "expected"),
    [
        ("nested-fields/details.parquet", {}, {"details": (4, 0.75, None)}),
        (
            "nested-fields/*.parquet",
            {"question": "doc.query", "score": "metric.acc"},
            {"details": (4, 0.75, None)},
        ),
        ("scores-as-list/*", {}, {"out": (5, 0.5, 4)}),
        ("samples-without-repeat-column/*", {"score": "passed"}, {"samples.jsonl_results": (6, 0.5, 3)}),
        (
            "model-named-by-folder/*/*",
            {"score": "pass@1"},
            {"model-a": (6, 0.667, None), "model-b": (6, 0.333, None)},
        ),
    ],
)
def test_the_cases(files, columns, expected):
    assert rows(*sorted(CASES.glob(files)), **columns) == expected


NESTED = records(
    *(
        {
            "doc": {"id": id},
            "by": {"name": model},
            "scores": {"v1.0": {"acc": score}, "correct": 1},
            "tries": [0, score],
        }
        for model, scores in {"a": (1, 0, 1), "b": (1, None, 0)}.items()
        for id, score in enumerate(scores)
    )
)


@pytest.mark.parametrize("score", ["scores.v1.0.acc", "tries.1"])
def test_a_dotted_name_reaches_keys_with_dots_and_places_in_lists(score):
    assert rows(NESTED, model="by.name", score=score) == {"a": (3, 0.667, None), "b": (2, 0.5, None)}


def test_an_analysis_takes_dotted_names():
    found = faqserve.compare(NESTED, system="by.name", item="doc.id", score="scores.v1.0.acc")
    assert sorted(each["mean"] for each in found.to_dict()["systems"]) == [0.5, pytest.approx(2 / 3)]


def test_a_nested_field_is_never_guessed_among_several_and_is_offered():
    with pytest.raises(TableError, match=r"Did you mean 'scores\.correct'"):
        rows(NESTED, score="scores.corect")
    with pytest.raises(TableError, match="--score-column"):
        rows(NESTED, model="by.name", question="doc.id")
    with pytest.raises(TableError, match="'by' tells them apart"):
        rows(NESTED, score="scores.correct")


@pytest.mark.parametrize(
    "cells",
    [
        ('"[true, false, null]"', '"[true, true]"', "[]"),
        ('"[True, False]"', "\"['yes', 'yes']\"", ""),
        ("[1. 0.]", "[1. 1.]", "NA"),
    ],
)
def test_a_list_is_averaged_however_it_is_spelt_and_a_hole_is_no_zero(cells):
    text = "question,score\n" + "".join(f"q{number},{cell}\n" for number, cell in enumerate(cells))
    assert rows(csv(text)) == {"h": (2, 0.75, 2)}


@pytest.mark.parametrize(("cell", "cause"), [([1, 7], "7 is outside"), ([[1, 0]], "is not a number")])
def test_a_bad_sample_is_refused_at_its_line(cell, cause):
    with pytest.raises(TableError, match=f"line 2, column 'score': .*{cause}"):
        rows(records({"id": "a", "score": [1, 0]}, {"id": "b", "score": cell}))


def test_each_model_has_its_own_number_of_unnumbered_repeats():
    text = "model,question,score,reply\nm,a,1,x\nm,b,0,y\nm,a,0,z\nm,b,0,y\nn,a,1,x\nn,b,1,x\n"
    assert rows(csv(text)) == {"m": (2, 0.25, 2), "n": (2, 1, None)}
    assert "averaged over the rows that repeat it" in inspect_bank(csv(text)).warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("question,score\na,1\na,0\nb,1\n", "the same number for each question"),
        ("question,score,agent\na,1,x\nb,1,x\na,0,y\nb,0,y\n", "'agent' tells them apart"),
        ("question,score,agent\na,1,x\nb,1,x\na,0,\nb,0,\n", "'agent' tells them apart"),
        (
            "question,score,date\na,1,2026-01-01\nb,1,2026-01-01\na,0,2026-02-01\nb,0,2026-02-01\n",
            "'date' tells",
        ),
        ("question,score,seed\na,1,0\nb,1,0\na,0,0\nb,0,0\n", "'seed' does not tell them apart"),
    ],
)
def test_a_slip_or_an_experiment_is_not_taken_for_samples(text, cause):
    with pytest.raises(TableError, match=f"duplicate score of 'h' on 'a'.*{cause}"):
        rows(csv(text))


def scored(name, prefix="q"):
    return csv(f"question,score\n{prefix}1,1\n{prefix}2,0\n", name)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["runs/a/out/eval.csv", "runs/b/out/eval.csv", "c.csv"], ["a", "b", "c"]),
        (["org/a/eval.csv", "other/a/eval.csv", "org/b/eval.csv"], ["org/a", "other/a", "org/b"]),
        (["m/eval.csv", "m/tuned/eval.csv"], ["m", "m/tuned"]),
    ],
)
def test_only_the_folders_that_differ_name_a_model(files, names):
    assert list(rows(*map(scored, files))) == names


def test_a_model_may_still_be_spread_over_folders_or_over_a_folders_files():
    assert rows(scored("math/gpt.csv"), scored("code/gpt.csv", "c")) == {"gpt": (4, 0.5, None)}
    files = [scored(f"{model}/{task}.csv", task) for model in "ab" for task in ("math", "code")]
    assert rows(*files) == {"a": (4, 0.5, None), "b": (4, 0.5, None)}
    with pytest.raises(TableError, match="duplicate model 'eval'"):
        rows(scored("a/eval.csv"), scored("a/eval.csv"))
