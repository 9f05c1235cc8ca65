"""How reports write numbers and names."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import faqserve
from faqserve.reports.analyses import render_report
from faqserve.reports.charts import paint_intervals, paint_shares
from faqserve.reports.page import number, percent, span

LLAMAS = [
    f"meta-llama/Llama-{size}-Instruct" for size in ("3.1-8B", "3.1-70B", "3.2-1B", "3.2-3B", "3.3-70B")
]


def test_zero_and_exact_values_are_written_plainly():
    assert [number(7e-15), number(-0.0), percent(-1e-9), number(2.5e-7)] == ["0", "0", "0.0%", "2.5e-07"]
    assert [span(1 / 60, 1 - 59 / 60), span(-7e-15, 7e-15)] == ["0.01667", "0"]
    assert span(0.50001, 0.50002) == "0.50001 to 0.50002"


def test_each_pair_of_one_family_has_its_own_label():
    random = np.random.default_rng(0)
    rows = [(name, seed, random.random()) for name in LLAMAS for seed in range(4)]
    result = faqserve.compare(pd.DataFrame(rows, columns=["system", "seed", "score"]))
    drawn = map(unescape, re.findall(r"<text[^>]*>([^<]*)</text>", render_report("compare", result)))
    pairs = [text for text in drawn if " − " in text]
    assert len(set(pairs)) == len(pairs) == 10
    assert all(len(re.findall(r"3\.\d-\d+B", pair)) == 2 for pair in pairs)


@pytest.mark.parametrize(
    "names",
    [
        [*LLAMAS, "Qwen/Qwen2.5-7B-Instruct"],
        [f"runs/2026/sweep-over-learning-rates/lr={rate}/checkpoints/final/merged" for rate in (1, 3, 10)],
        [f"{'x' * 200}{middle}{'y' * 200}" for middle in "abc"],
        ["two  spaces", "two spaces"],
    ],
)
def test_different_names_get_different_labels(names):
    for paint, row in ((paint_shares, (0.1,)), (paint_intervals, (0.1, 0.0, 0.2))):
        axes = Figure().add_subplot()
        paint(axes, [(name, *row) for name in names])
        drawn = [tick.get_text() for tick in axes.get_yticklabels()]
        assert len(set(drawn)) == len(names) and max(map(len, drawn)) < 100
