"""Bad or degenerate tables give a message that names the cause, or a result with no NaN in it."""

import contextlib
import json
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faqserve.analyses.kinds import ANALYSES
from faqserve.errors import InputError
from faqserve.progress import silent
from faqserve.tables.reading import read_table
from tests.analyses.examples import OPTIONS, example


def run(kind, frame, **options):
    analysis = ANALYSES[kind]
    return analysis.run(read_table(frame), analysis.options.parse(OPTIONS[kind] | options), silent)


def with_cell(column, value):
    return lambda frame: frame.assign(**{column: [frame[column][0], value, *frame[column][2:]]})


@pytest.mark.parametrize(
    ("kind", "change", "options", "message"),
    [
        ("compare", None, {"score": "corect"}, r"no column 'corect'. Did you mean 'correct'\?"),
        ("compare", None, {"reference": "basline"}, r"Did you mean 'baseline'\?"),
        ("compare", None, {"tset": "welch"}, r"Did you mean 'test'\?"),
        ("compare", None, {"level": 95}, "level"),
        ("compare", with_cell("correct", "oops"), {}, "line 2, column 'correct': 'oops' is not a number"),
        ("compare", lambda f: f.assign(correct=1), {}, "constant"),
        (
            "compare",
            lambda f: f.query("seed == 0 and item == 'q0'").assign(correct=[1, 0, 1]),
            {},
            "only one seed",
        ),
        ("compare", lambda f: f.query("system == 'baseline'"), {}, "only one system"),
        ("compare", lambda f: f.drop(columns="seed"), {}, "duplicate score of 'baseline'.*`seed`"),
        ("factorial", None, {"fixed": "modle"}, r"Did you mean 'model'\?"),
        ("factorial", None, {"fixed": "model,Model"}, "named twice"),
        ("factorial", lambda f: f.assign(model="x"), {}, "column 'model': the factor has only one level"),
        ("factorial", lambda f: f.assign(retrieval=f.model), {}, "model and retrieval.*confounded"),
        ("factorial", lambda f: f.assign(prompt=f.model), {}, "'prompt' and 'model' are confounded"),
        ("factorial", lambda f: f.assign(prompt=f.index), {}, "confounded with the residual"),
        (
            "factorial",
            with_cell("model", "smal"),
            {},
            "line 2, column 'model': 'smal' stands on this row alone",
        ),
        ("factorial", lambda f: f.assign(quality=3), {}, "constant at 3"),
        ("factorial", lambda f: f.assign(quality=None), {}, "no row is complete"),
        ("error-budget", lambda f: f.assign(judge=f.prompt), {}, "'prompt' and 'judge' are confounded"),
        ("error-budget", lambda f: f.query("judge == 'j0'"), {}, "only one level"),
        ("error-budget", with_cell("score", "n.d"), {}, "'n.d' is not a number"),
        ("error-budget", None, {"fixed": "item"}, "not among the facets"),
        ("error-budget", None, {"stage_costs": {"item:promt": 1}}, r"Did you mean 'prompt'\?"),
        (
            "dependence",
            with_cell("successes", 11),
            {},
            r"line 2.*successes \(11\) are above the trials \(10\)",
        ),
        ("dependence", with_cell("successes", 0.5), {}, "0.5 is not a whole number"),
        ("dependence", lambda f: f.assign(successes=10), {}, "constant"),
        ("dependence", lambda f: f.head(3), {}, "at least 5 prompts"),
        ("dependence", None, {"vectors": "prompt"}, "JSON list of numbers"),
    ],
)
def test_the_message_names_the_cause(kind, change, options, message):
    with pytest.raises(InputError, match=message):
        run(kind, example(kind).pipe(change or pd.DataFrame.copy), **options)


@pytest.mark.parametrize(
    ("kind", "column"),
    [("compare", "correct"), ("factorial", "model"), ("error-budget", "score"), ("dependence", "prompt")],
)
def test_dropped_rows_are_counted_and_shown(kind, column):
    frame = with_cell(column, None)(example(kind))
    result = run(kind, frame)
    assert (result.rows, result.dropped_rows) == (len(frame) - 1, 1)
    assert (
        f"Left out 1 of {len(frame):,} rows, for an empty cell in '{column}' (the first on line 2)."
        in result.notes
    )


def test_a_rare_respelling_joins_its_level():
    result = run("compare", with_cell("system", "Baseline.")(example("compare")))
    assert result.comparisons == run("compare", example("compare")).comparisons
    assert "'Baseline.' and 'baseline' were taken to be the same" in result.notes[0]


LABELS = st.sampled_from("abc")
ROLES = {
    "compare": ["system", "seed", "item", "correct"],
    "factorial": ["model", "retrieval", "prompt", "quality"],
    "error-budget": ["prompt", "judge", "item", "score"],
    "dependence": ["x", "y", "prompt", "successes"],
}


@pytest.mark.parametrize("kind", ANALYSES)
@settings(max_examples=40)
@given(st.dictionaries(st.tuples(LABELS, LABELS, LABELS), st.sampled_from([0, 1, 1, 7, None]), min_size=4))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tiny_ragged_tables(kind, cells):
    frame = pd.DataFrame([(*labels, score) for labels, score in cells.items()], columns=ROLES[kind])
    with contextlib.suppress(InputError):
        result = run(kind, frame.assign(trials=7))
        json.dumps(result.to_dict(), allow_nan=False)
        assert not re.search(r"\b(nan|inf)\b", " ".join([result.finding, *result.notes]))


def test_prompts_that_look_the_same_cluster_the_same():
    plain = example("dependence").assign(prompt=lambda frame: frame.prompt + " Café crème")
    mixed = plain.copy()
    mixed.loc[::2, "prompt"] = plain.prompt[::2].str.normalize("NFD").str.replace(" ", "\u00a0")
    assert run("dependence", mixed).to_dict() == run("dependence", plain).to_dict()
