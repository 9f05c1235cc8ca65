"""Whatever a log holds, the readers give a bank that can be stored, or an error about the input."""

import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from faqserve import InputError, read_bank
from faqserve.banks.archive import dump_bank, load_bank
from faqserve_client.formats.results import ResultsError, read_results
from tests.logs import written_results as results
from tests.logs.written import SECRET, inspect_log, lm_eval_log, write_inspect, write_lm_eval

GONE = object()
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
    | st.sampled_from(["\ud800", "\0", "sums", 10**400, "../x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)  # fmt: skip


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutate(data, value):
    for _ in range(data.draw(st.integers(1, 2))):
        if found := list(places(value)):
            holder, key = found[data.draw(st.integers(0, len(found) - 1))]
            holder[key] = data.draw(st.just(GONE) | VALUES)
            if holder[key] is GONE:
                del holder[key]


def check(folder, **choice):
    try:
        bank = read_bank(Path(folder), **choice)
    except InputError as error:
        assert SECRET not in str(error)
    else:
        assert len(load_bank(dump_bank(bank)).rows) == len(bank.rows) > 0


@settings(max_examples=400)
@given(st.data(), st.sampled_from([{}, {"metric": "acc,loose"}]))
def test_changed_lm_eval_fields(data, choice):
    log = lm_eval_log((1, 0))
    mutate(data, log[data.draw(st.integers(0, 1))])
    with tempfile.TemporaryDirectory() as folder:
        write_lm_eval(Path(folder, "changed"), log)
        write_lm_eval(Path(folder, "sound"), lm_eval_log((1, 1)))
        check(folder, **choice)


@settings(max_examples=400)
@given(st.data())
def test_changed_inspect_fields(data):
    mutate(data, log := inspect_log(("C", "I"), mean=0.5))
    with tempfile.TemporaryDirectory() as folder:
        write_inspect(Path(folder, "changed.json"), log)
        write_inspect(Path(folder, "sound.eval"), inspect_log())
        check(folder)


@settings(max_examples=300)
@given(st.data(), st.sampled_from(["harbor", "terminal-bench", "swebench", "promptfoo"]))
def test_changed_fields_of_results(data, harness):
    trials = [results.harbor_trial("a", 1), results.harbor_trial("b", None, "ApiError")]
    content = {
        "harbor": [results.harbor_job(trials, {"mean": 1}), *trials],
        "terminal-bench": [results.terminal_bench(("a", True, "unset"), ("b", None, "parse_error"))],
        "swebench": [results.swebench(3, resolved="a", error="b", infra_failure="b")],
        "promptfoo": [results.promptfoo([{"id": "a"}, {"id": "b"}], ("m", "PE"))],
    }[harness]
    mutate(data, content[data.draw(st.integers(0, len(content) - 1))])
    with tempfile.TemporaryDirectory() as folder:
        check(results.write_harbor(Path(folder), content[1:], content[0]))
        with suppress(ResultsError):
            read_results([Path(folder)])


@settings(max_examples=300)
@given(st.booleans(), st.floats(0, 1), st.binary(max_size=3), st.booleans())
def test_changed_bytes_never_change_a_score(from_inspect, where, new, cut):
    with tempfile.TemporaryDirectory() as folder:
        if from_inspect:
            file, choice = write_inspect(Path(folder, "log.eval"), inspect_log()), {}
        else:
            file, choice = max(write_lm_eval(Path(folder), lm_eval_log()).iterdir()), {"metric": "acc,loose"}
        mean, content = read_bank(folder, **choice).cells.values.mean(), file.read_bytes()
        at = int(where * len(content))
        file.write_bytes(content[:at] + new + (b"" if cut else content[at + len(new) :]))
        check(folder, **choice)
        with suppress(InputError):
            assert read_bank(folder, **choice).cells.values.mean() == mean
