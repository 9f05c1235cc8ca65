"""Matching two banks' questions, and steering by the donor's rows. All the data is simulated."""

import random
from dataclasses import replace

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.trials import gains
from faqserve.adaptive.arrays import sigmoid
from faqserve.banks.archive import dump_bank, load_bank
from faqserve.banks.bank import Bank, Cells, PublishedFactors, Question
from faqserve.banks.matching import match_questions
from faqserve.errors import SettingsError
from tests.adaptive.simulated import finished, simulated_scores

BY_POSITION = {
    "catalog": {"match": "position", "source": "a/b", "licence": "MIT", "aliases": {"other": "task"}}
}


def asking(questions, settings=None):
    return Bank(tuple(questions), (), Cells.from_rows([]), settings=settings or {})


def places(ours, theirs, settings=None):
    return match_questions(asking(ours), asking(theirs, settings)).places.tolist()


def quiz(count):
    chooser = random.Random(0)
    words = ["".join(chooser.choices("abcdefgh", k=5)) for _ in range(400)]
    return [
        (
            f"{' '.join(chooser.sample(words, 7))} {number}?",
            [" ".join(chooser.sample(words, 2)) for _ in range(4)],
        )
        for number in range(count)
    ]


def test_texts_match_through_wrappers_spacing_and_shuffled_choices():
    items = quiz(60)
    lettered = [
        Question(
            f"{n}", f"Answer this.\nQuestion: {stem}\n" + "".join(map("{}. {}\n".format, "ABCD", choices))
        )
        for n, (stem, choices) in enumerate(items)
    ]
    inline = [
        Question(
            f"{n}",
            f"Q:  {stem.upper()} " + " ".join(map("({}) {}".format, "abcd", choices[::-1])) + " Reply.",
        )
        for n, (stem, choices) in enumerate(items[::-1])
    ]
    bare = [Question(f"{n}", stem.replace(" ", "\n ")) for n, (stem, _) in enumerate(items[::-1])]
    # The ids are equal too, and lead to other questions.
    assert (
        places(lettered, inline) == places(lettered, bare) == places(bare, lettered) == list(range(60))[::-1]
    )
    renumbered = [replace(one, text=one.text.replace("?", "0?")) for one in bare]
    assert set(places(lettered, renumbered)) == {-1}


def test_choices_and_ids_tell_apart_questions_with_one_text():
    def true(id, **data):
        return Question(id, "Which is true?", data=data)

    theirs = [true("x", options=["a", "b"]), true("y", options=["c", "d"])]
    assert places([true("1", choices=["d", "c"]), true("2", choices=["b", "a"])], theirs) == [1, 0]
    assert places([true("1", source_id="y"), true("2", source_id="x")], theirs) == [1, 0]


def test_a_data_sets_own_name_outlasts_a_translation_and_a_number_does_not():
    theirs = [Question("Mercury_71", "Why is ice cold?"), Question("7", "What melts?")]
    ours = [Question("a", "Was schmilzt?", data={"source_id": "7"})]
    assert places(
        [*ours, Question("b", "Warum ist Eis kalt?", data={"source_id": "Mercury_71"})], theirs
    ) == [-1, 0]


def test_keys_are_found_however_a_file_spells_them(tmp_path):
    (file := tmp_path / "q.csv").write_text("Question Id,Doc Id,TASK_SIZE\na,1,5\nb,0,5\n")
    theirs = [Question(f"task/{n}") for n in range(5)]
    assert places(faqserve.read_bank(questions=file).questions, theirs, BY_POSITION) == [1, 0]
    assert places([Question("a", data={"Source ID": 70.0})], [Question("69"), Question("70")]) == [1]


@pytest.mark.parametrize(
    ("doc_ids", "data", "expected"),
    [
        ([4, 3, 2, 1, 0], {}, [4, 3, 2, 1, 0]),
        (["0", "2", "4"], {}, [0, 2, 4]),
        ([0, 1], {"task_size": 5}, [0, 1]),
        ([0, 1, 2, 3], {}, None),
        ([0, 1, 2, 3, 4, 5], {}, None),
        ([0, 1], {"task_size": 6}, None),
    ],
)
def test_positions_match_only_in_a_task_of_the_same_size(doc_ids, data, expected):
    theirs = [Question(f"{task}/{n}") for task in ("task", "more") for n in range(5)]
    ours = [Question(f"other/{n}", data={"doc_id": doc_id, **data}) for n, doc_id in enumerate(doc_ids)]
    found = match_questions(asking(ours), asking(theirs, BY_POSITION))
    assert found.places.tolist() == (expected or [-1] * len(ours))
    assert bool(found.warnings) == (expected is None)


@pytest.fixture(scope="module")
def scores():
    return simulated_scores(46, 400, seed=5)


def gain(fitted, models):
    return gains(fitted, [(scores, {}) for scores in models], [100], lag=0.2)[0, 0]


def test_a_donors_rows_steer_and_stay_out_of_the_bank(scores):
    donor, bank = bank_of(scores[:30]), bank_of(scores[:0])
    bank = replace(bank, questions=bank.questions[::-1])
    fitted = faqserve.fit(bank, donor=donor)
    assert fitted.bank.rows == () and fitted.borrowing.by == {"id": 400}
    assert gain(fitted, scores[40:, ::-1]) > 0.9 * gain(faqserve.fit(donor), scores[40:]) > 1.3
    stored = faqserve.FittedBank.from_arrays(bank, fitted.to_arrays())
    first, second = (finished(fit, scores[40, ::-1], budget=150, seed=0).session for fit in (fitted, stored))
    assert first.draws == second.draws
    assert (first.result.history, first.result.history_helped) == ("borrowed", True)
    with pytest.raises(SettingsError, match="not a model in the bank's history"):
        faqserve.Session(fitted, parent="m0")


def test_a_donor_in_the_wrong_order_costs_little_and_gives_way_to_the_banks_own_runs(scores):
    wrong, own = bank_of(scores[:30, ::-1]), bank_of(scores[30:40])
    alone = faqserve.fit(own.with_rows([]), donor=wrong)
    assert gain(alone, scores[40:]) > 0.93
    assert finished(alone, scores[40], budget=150, seed=0).session.result.history_helped is False
    both = faqserve.fit(own, donor=wrong)
    assert gain(both, scores[40:]) > 0.93 * gain(faqserve.fit(own), scores[40:]) > 1.2
    assert "another order" in both.borrowing.warnings[0]


def test_published_factors_steer_as_they_are_and_the_text_fills_their_gaps():
    generator = np.random.default_rng(0)
    hard = generator.random(400) < 0.5
    models = np.column_stack([generator.normal(0, 0.5, 50), np.ones(50)]).astype(np.float32)
    questions = np.column_stack([np.ones(400), np.where(hard, -2.5, 2.5)]).astype(np.float32)
    published = PublishedFactors(models, questions * (np.arange(400) < 200)[:, None].astype(np.float32))
    donor = replace(asking((Question(f"task/{n}") for n in range(400)), BY_POSITION), factors=published)
    donor = load_bank(dump_bank(donor))
    bank = asking(
        Question(f"task/{n}", "prove this" if one else "name a colour") for n, one in enumerate(hard)
    )
    fitted = faqserve.fit(bank, donor=donor)
    assert (fitted.borrowing.matched, fitted.borrowing.predicted, fitted.credit) == (200, 200, "a/b (MIT)")
    truth = sigmoid(questions @ models.mean(axis=0))
    assert np.abs(fitted.typical_scores - truth)[:200].max() < 1e-5
    assert np.abs(fitted.typical_scores - truth)[200:].max() < 0.06
    assert faqserve.fit(donor).typical_scores[:200] == pytest.approx(truth[:200], abs=1e-5)
    with pytest.raises(SettingsError, match="task has 399 questions here and 400 in the public history"):
        faqserve.fit(replace(bank, questions=bank.questions[:-1]), donor=donor)


def test_a_donors_session_does_not_share_its_borrowers_draws(scores):
    blank = bank_of(scores[:0])
    earlier = finished(faqserve.fit(blank), scores[0], budget=40, seed=0).session
    known = np.where([one.id in earlier.scores for one in blank.questions], scores[0], np.nan)
    later = faqserve.Session(faqserve.fit(blank, donor=bank_of(known[None])), seed=0)
    assert len(set(later.ask(40)) & set(earlier.scores)) < 15
