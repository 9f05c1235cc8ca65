"""Summaries and counters are left out, what only looks like them is kept, and doubt is refused."""

import io

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import faqserve
from faqserve import InputError
from faqserve.banks.reading import inspect_bank
from faqserve.tables.reading import read_table
from faqserve.tables.sources import Upload
from tests.analyses.examples import OPTIONS, example
from tests.analyses.test_bad_input import run as analyse
from tests.banks.test_named_columns import CASES, run
from tests.banks.test_reading import file, scores

SEEDS = pd.read_csv(CASES / "summary-rows-as-seeds/clean.csv")
VALUES = SEEDS[["baseline", "tuned"]]


def workbook(frame):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([frame.columns, *frame.fillna("").to_numpy().tolist()]):
            sheet.write_row(row, 0, cells)
    return Upload("t", content.getvalue())


FORMATS = {
    "csv": lambda frame: file(frame.to_csv(index=False)),
    "decimal comma": lambda frame: file(frame.to_csv(index=False, sep=";", decimal=",")),
    "jsonl": lambda frame: file(frame.to_json(orient="records", lines=True)),
    "parquet": lambda frame: Upload("t", frame.to_parquet(index=False)),
    "xlsx": workbook,
    "dataframe": lambda frame: frame,
}
HALF = 2.365 * VALUES.sem()
SUMMARIES = {
    "describe": dict(VALUES.describe().iterrows()),
    "any order": {"Max": VALUES.max(), "n": VALUES.count(), "SD": VALUES.std(), "Median": VALUES.median()},
    "errors": {"Avg.": VALUES.mean(), "S.E.M.": VALUES.sem(), "95% CI (±)": HALF, "Var": VALUES.var()},
    "bounds": {"CI lower": VALUES.mean() - HALF, "CI upper": VALUES.mean() + HALF, "M": VALUES.mean()},
    "bootstrap": {"Mean (n=8)": VALUES.mean(), "bootstrap CI low": VALUES.mean() - 0.0012},
    "german": {"Mittelwert": VALUES.mean(), "Standardabweichung": VALUES.std(), "Anzahl": VALUES.count()},
    "french": {"Moyenne": VALUES.mean(), "Écart-type": VALUES.std()},
    "chinese": {"平均值": VALUES.mean(), "最大值": VALUES.max()},
    "phrase": {"Mean over all seeds": VALUES.mean()},
    "sum": {"Grand Total": VALUES.sum()},
    "lone maximum": {"max": VALUES.max()},
    "lone count": {"N": VALUES.count()},
    "stale": {"Average": VALUES[:6].mean()},
    "percent": {"Mean": 100 * VALUES.mean()},
}


def with_rows(rows, above=False):
    extra = pd.DataFrame([{"seed": label, **values.round(4)} for label, values in rows])
    return pd.concat([extra, SEEDS] if above else [SEEDS, extra], ignore_index=True)


def same_comparison(source):
    found, clean = faqserve.compare(source), faqserve.compare(SEEDS)
    assert [system.mean for system in found.systems] == pytest.approx([0.7008, 0.73024], abs=1e-5)
    assert found.comparisons[0].p == pytest.approx(clean.comparisons[0].p)
    return found.notes


def test_the_command_leaves_out_summaries_and_says_so():
    found = run("compare", CASES / "summary-rows-as-seeds/seeds.csv")
    clean = run("compare", CASES / "summary-rows-as-seeds/clean.csv")
    assert found["systems"] == clean["systems"] and "p < 0.0001" in found["finding"]
    assert "line 11: left out 'Standard deviation' as a summary" in " ".join(found["notes"])


@pytest.mark.parametrize("above", [False, True], ids=["below", "above"])
@pytest.mark.parametrize("summary", SUMMARIES)
def test_summary_rows(summary, above):
    notes = same_comparison(FORMATS["csv"](with_rows(SUMMARIES[summary].items(), above)))
    assert sum("left out" in note for note in notes) == len(SUMMARIES[summary])


@pytest.mark.parametrize(
    "rows",
    [
        {"Keskiarvo": VALUES.mean(), "Keskihajonta": VALUES.std()},
        {"Mean": VALUES.mean(), "Skewness": VALUES.skew(), "Mode": VALUES.iloc[0]},
    ],
    ids=["unknown words", "unknown statistics"],
)
def test_unknown_summaries_are_left_out_below_the_seeds_and_refused_above_them(rows):
    same_comparison(FORMATS["csv"](with_rows(rows.items())))
    with pytest.raises(InputError, match="may be a summary"):
        faqserve.compare(FORMATS["csv"](with_rows(rows.items(), above=True)))


@pytest.mark.parametrize("format", FORMATS)
def test_every_reader(format):
    same_comparison(FORMATS[format](with_rows(SUMMARIES["describe"].items())))
    same_comparison(FORMATS[format](with_rows([(None, VALUES.mean()), (None, VALUES.std())])))


@pytest.mark.parametrize(
    "text",
    [
        "{clean}Mean ± SD,0.701 ± 0.003,0.730 ± 0.002\n",
        "{clean}Best,0.7033,0.7312\n",
        "{clean}95% CI,0.698 to 0.703,0.729 to 0.732\n",
        "{clean}\nSummary\nseed,baseline,tuned\nmean,70.08%,73.02%\nas of May\n",
        "Mean,0.7008,0.7302\nStd,0.003,0.0019\n\n{clean}",
    ],
)
def test_summaries_as_people_type_them(text):
    assert "summary" in " ".join(same_comparison(file(text.format(clean=SEEDS.to_csv(index=False)))))


def test_summaries_with_no_label_at_all_are_refused():
    frame = pd.concat([VALUES, VALUES.agg(["mean", "std"])])
    assert faqserve.compare(frame).rows == 8
    for source in (frame.reset_index(drop=True), file(frame.round(4).to_csv(index=False))):
        with pytest.raises(InputError, match="a row with no name may be a summary"):
            faqserve.compare(source)


def test_subtotals_of_a_long_table():
    long = SEEDS.melt("seed", var_name="system", value_name="score")
    groups = long.groupby("system").score.agg(["mean", "std", "max"]).round(4).reset_index()
    rows = groups.melt("system", var_name="seed", value_name="score")
    same_comparison(pd.concat([long, rows], ignore_index=True))
    named = groups.assign(system=groups.system + " Average", score=groups["mean"])[["system", "score"]]
    same_comparison(pd.concat([long[:8], named[:1], long[8:], named[1:]], ignore_index=True))


@pytest.mark.parametrize("kind", OPTIONS)
def test_every_analysis(kind):
    clean = example(kind)
    label = "prompt" if "prompt" in clean else "system"
    rows = clean.describe().rename_axis(label).reset_index()
    for others in ({}, {name: "all" for name in clean if name not in rows}):
        found = analyse(kind, pd.concat([clean, rows.assign(**others)], ignore_index=True))
        assert (found.finding, found.dropped_rows) == (analyse(kind, clean).finding, 0)
        assert sum("as a summary" in note for note in found.notes) == 8


BANK = pd.DataFrame(
    np.random.default_rng(0).integers(0, 2, (6, 9)), [f"m{n}" for n in range(6)], [f"q{n}" for n in range(9)]
).rename_axis("model")


@pytest.mark.parametrize("by_question", [False, True])
@pytest.mark.parametrize(
    "statistics", [["mean"], ["sum"], ["std"], ["count"], ["min", "max"], ["median", "mean", "sem", "max"]]
)
def test_a_banks_summary_rows_and_columns(statistics, by_question):
    frame = BANK.T.rename_axis("question") if by_question else BANK
    wider = pd.concat([frame, frame.agg(statistics, axis=1)], axis=1)
    whole = pd.concat([wider, wider.agg(statistics)]).rename_axis(frame.index.name)
    read = inspect_bank(file(whole.round(3).to_csv()))
    assert scores(read.bank) == BANK.to_dict("index")
    assert len(read.to_dict()["warnings"]) == 2 * len(statistics)


@pytest.mark.parametrize(
    "name", ["Max", "Min", "n", "mean", "Total", "sum", "SD", "all", "mean-pool", "rank"]
)
def test_models_and_questions_may_have_such_names(name):
    for frame in (BANK.rename({"m5": name}), BANK.rename(columns={"q8": name})):
        expected = frame.to_dict("index")
        long = frame.reset_index().melt("model", var_name="question", value_name="score")
        summed = pd.concat([frame, frame.mean().to_frame("Average").T]).rename_axis("model")
        for source in (frame, frame.T.rename_axis("question"), long, summed):
            assert scores(faqserve.read_bank(source)) == expected


def test_settings_may_be_named_mean_and_max():
    clean = example("factorial")
    named = clean.replace({"model": {"small": "mean", "large": "max"}, "prompt": {"p0": "min"}})
    assert analyse("factorial", named).rows == len(clean)


def test_a_question_about_statistics_is_a_question():
    questions = file("id,answer,points\na,3,1\nb,4,2\nc,mean,1.5\n")
    assert len(faqserve.read_bank(questions=questions).questions) == 3


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("model,x,y\na,1,0\nb,0,1\nMax,1,1\n", "line 4: 'Max'"),
        ("model,x,y\ncls,0.61,0.72\nlast,0.71,0.52\nfirst,0.51,0.42\nmean,0.65,0.51\n", "line 5: 'mean'"),
        (SEEDS.to_csv(index=False) + "p-value,0.0001,0.0002", "line 10: 'p-value'"),
    ],
)
def test_a_row_that_could_be_either_is_refused(text, place):
    with pytest.raises(InputError, match=f"{place} may be a summary.*rename"):
        read_table(file(text))


@pytest.mark.parametrize("by_question", [False, True])
def test_the_mean_of_the_others_is_refused_under_any_name(by_question):
    frame = pd.concat([BANK, BANK.mean().to_frame("ensemble").T]).rename_axis("model")
    with pytest.raises(InputError, match="'ensemble' may be a summary"):
        faqserve.read_bank(frame.T.rename_axis("question") if by_question else frame)


def test_a_column_that_could_be_either_is_settled_by_its_flag():
    frame = SEEDS.assign(mean=SEEDS.baseline + 0.01)
    with pytest.raises(InputError, match=r"'mean' may be a summary.*--score"):
        faqserve.compare(frame)
    assert len(faqserve.compare(frame, score="baseline,tuned,mean").systems) == 3


def test_real_scores_are_seldom_doubted():
    """Simulated tables with free labels, where a line at either end may equal a mean by chance."""
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        rows, columns, decimals = random.integers(4, 12), random.integers(1, 6), random.integers(1, 5)
        numbers = random.normal(0.6, 0.1, (rows, columns)).round(decimals)
        frame = pd.DataFrame(numbers, list("abcdefghijk")[:rows], list("uvwxy")[:columns]).rename_axis(
            "model"
        )
        try:
            assert len(read_table(frame)) == rows
        except InputError:
            refused += 1
    assert refused <= 1


def test_a_counter_is_no_system():
    found = run("compare", CASES / "index-column-as-system/templates.csv")
    assert [system["method"] for system in found["systems"]] == ["small", "large"]
    assert "left out 'template no' as a counter" in " ".join(found["notes"])


@pytest.mark.parametrize(
    "name", ["#", "k", "Run #", "trial_index", "runId", "Nr.", "index", "Unnamed: 0", "fold"]
)
@pytest.mark.parametrize("first", [0, 1])
def test_counters_by_other_names(name, first):
    frame = VALUES.assign(**{name: range(first, first + 8)})
    for table in (frame, frame[[name, *VALUES]]):
        assert [system.method for system in faqserve.compare(table).systems] == ["baseline", "tuned"]


@pytest.mark.parametrize("name", ["run number", "k", "train_trial_index"])
def test_a_run_number_is_no_metric(name):
    long = VALUES.assign(**{name: range(8)}).melt(name, var_name="system", value_name="quality")
    same_comparison(long)


def test_summary_columns_are_no_systems():
    extra = {"Mean": VALUES.mean(axis=1), "best": VALUES.max(axis=1), "n": 500, "tuned_stderr": 0.02}
    assert sum("as a summary" in note for note in same_comparison(SEEDS.assign(**extra))) == 4


def test_a_difference_is_no_system():
    assert "as the difference" in " ".join(same_comparison(SEEDS.assign(Delta=SEEDS.tuned - SEEDS.baseline)))


def test_a_counter_may_have_gaps():
    frame = VALUES.assign(template=[1, 2, 4, 5, 7, 8, 9, 12])[["template", *VALUES]]
    assert len(faqserve.compare(frame).systems) == 2


def test_a_system_may_score_one_two_three():
    with pytest.raises(InputError, match=r"'a' may count the rows.*--score"):
        faqserve.compare(file("a,b\n1,2\n2,2\n3,5\n"))
    found = faqserve.compare(file("a,b\n1,2\n2,2\n3,5\n"), score="a,b")
    assert [system.mean for system in found.systems] == [2, 3]
    named = faqserve.compare(CASES / "index-column-as-system/templates.csv", score="template no,small")
    assert named.systems[0].mean == 6.5


def test_a_trial_index_is_no_model_question_or_score():
    for text in ("question,train_trial_index,a\nx,0,1\ny,0,0\n", "model,seed,x,y\na,0,1,0\n"):
        read = inspect_bank(file(text))
        assert scores(read.bank) == {"a": {"x": 1, "y": 0}} and "as a counter" in read.warnings[0]
    trials = file("model,item,trial no,ok\na,x,0,1\na,x,1,0\n")
    assert scores(faqserve.read_bank(trials)) == {"a": {"x": 0.5}}
    with pytest.raises(InputError, match="--score-column"):
        faqserve.read_bank(file("model,item,trial no\na,x,0\na,y,0\n"))


def test_precision_is_a_metric():
    frame = pd.DataFrame({"model": list("aabb"), "seed": [0, 1] * 2, "precision": [0.5, 0.6, 0.7, 0.9]})
    assert faqserve.compare(frame.assign(recall=[0.1, 0.3, 0.2, 0.5])).systems[0].metric == "precision"


def test_real_banks_lose_nothing(real_data):
    for path in [*real_data.glob("banks/*.csv.gz"), *real_data.glob("rates/*.csv.gz")]:
        read = inspect_bank(path)
        shape = pd.read_csv(path, index_col=0).shape
        assert ((len(read.bank.rows), len(read.bank.questions)), read.warnings) == (shape, ())


@pytest.mark.parametrize("numbers", [[1, 2, 3, 4, 5], [3, 1, 2, 5, 4], [10, 20, 30, 40, 50], range(101, 106)])
@pytest.mark.parametrize("unit", [1, 100])
def test_a_counter_is_known_by_its_numbers_in_any_place(numbers, unit):
    frame = (unit * VALUES[:5]).assign(shard=numbers)
    for table in (frame, frame[["shard", *VALUES]]):
        assert [system.method for system in faqserve.compare(table).systems] == ["baseline", "tuned"]


@pytest.mark.parametrize("header", ["seed", "template"])
@pytest.mark.parametrize("row", ["n,8,8", "Number of runs,8,8", "# seeds,8,8", "Variance,0.000,0.000"])
def test_a_lone_summary_of_whole_numbers(header, row):
    found = faqserve.compare(file(SEEDS.to_csv(index=False).replace("seed", header) + row))
    assert [system.mean for system in found.systems] == pytest.approx(VALUES.mean().tolist())


def test_the_minimum_of_right_and_wrong_is_no_model():
    frame = pd.concat([BANK, BANK.min().to_frame("Minimum").T]).rename_axis("model")
    assert scores(faqserve.read_bank(frame)) == BANK.to_dict("index")


def test_a_setting_is_no_question_and_an_odd_column_is_pointed_out():
    assert scores(faqserve.read_bank(BANK.assign(temperature=0.7, num_fewshot=0))) == BANK.to_dict("index")
    assert "kept 'safety' among the questions" in inspect_bank(BANK.assign(safety=0.2)).warnings[0]


def test_a_year_and_a_month_with_a_dot():
    assert faqserve.read_bank(file("model,date,x\na,2024.03,1\n")).rows[0].date == "2024-03-01"
    with pytest.raises(InputError, match="YYYY-MM-DD"):
        faqserve.read_bank(file("model,date,x\na,2024.1,1\n"))


def test_a_question_whose_weight_is_the_mean_of_the_others_is_no_summary(tmp_path):
    weights = {"kiwi/9f": 3.25, "fig/a1c": 1.5, "plum/77": 6.75, "pear/d": 2.5, "lime/0e": 2.25}
    (path := tmp_path / "questions.csv").write_text(
        "id,weight\n" + "".join(f"{id},{weight}\n" for id, weight in weights.items())
    )
    assert {one.id: one.weight for one in faqserve.read_bank(questions=path).questions} == weights
