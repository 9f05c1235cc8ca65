"""Time the mixed-model engine beside statsmodels and lme4, on simulated data, in CPU seconds.

python benchmarks/mixed_models.py

Needs the `bench` extra, and Rscript with lme4 (on Debian, r-cran-lmertest).
"""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from analysis_simulations import PILOT_AXES, factorial_frame, long_frame, pilot_scores
from threadpoolctl import threadpool_limits

import faqserve
from faqserve.analyses.columns import combine
from faqserve.analyses.mixed.design import Design
from faqserve.analyses.mixed.reml import fit_reml

REFITS = 3
TERMS = [":".join(names) for size in (1, 2) for names in combinations(PILOT_AXES, size)]


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def lme4(frame: pd.DataFrame, formula: str) -> tuple[float, float]:
    """The seconds and the criterion of one fit, without the derivatives that a refit can skip."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder) / "d.csv", index=False)
        script = f"""suppressMessages(library(lme4)); d <- read.csv("d.csv")
            for (n in setdiff(names(d), "score")) d[[n]] <- factor(d[[n]])
            warm <- lmer(Reaction ~ Days + (1 | Subject), sleepstudy)
            t <- system.time(m <- lmer({formula}, d, control = lmerControl(calc.derivs = FALSE)))
            cat(t[["user.self"]] + t[["sys.self"]], format(REMLcrit(m), digits = 12))"""
        (Path(folder) / "fit.R").write_text(script)
        output = subprocess.run(["Rscript", "fit.R"], cwd=folder, capture_output=True, check=True).stdout
    seconds, criterion = map(float, output.split())
    return seconds, criterion


def resample(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    groups = [group for _, group in frame.groupby("prompt")]
    picks = rng.integers(len(groups), size=len(groups))
    return pd.concat([groups[pick].assign(prompt=new) for new, pick in enumerate(picks)], ignore_index=True)


def bootstrap(rng: np.random.Generator) -> None:
    frame = factorial_frame(rng, (6, 3, 3, 2), 196)
    run = faqserve.factorial
    ours, _ = timed(lambda: run(frame, score="score", fixed="a,b,c,d", random="prompt", resamples=1000))
    print(f"{len(frame):,} rows, the whole analysis with 1,000 resamples: {ours:.1f} s")
    peers = {
        "statsmodels": lambda d: timed(smf.mixedlm("score ~ C(a)*C(b)*C(c)*C(d)", d, groups=d.prompt).fit)[0],
        "lme4": lambda d: lme4(d, "score ~ a*b*c*d + (1|prompt)")[0],
    }
    for name, fit in peers.items():
        each = np.median([fit(resample(frame, rng)) for _ in range(REFITS)])
        print(
            f"  {name}: {each:.2f} s a refit, so 1,000 take {1000 * each / ours:.0f} times as long",
            flush=True,
        )


def fit_pilot(frame: pd.DataFrame):
    random = {term: combine(*(frame[name].to_numpy() for name in term.split(":"))) for term in TERMS}
    return fit_reml(Design(random, np.ones((1, 1)), np.zeros(len(frame), dtype=int)), frame.score.to_numpy())


def pilots(rng: np.random.Generator) -> None:
    variances = dict.fromkeys(TERMS, 0.05) | {"item": 1.0, "item:judge": 0.4, "judge": 0.3, "residual": 0.5}
    for items in (100, 1_000, 10_000):
        frames = [
            long_frame(pilot_scores(rng, (items, 5, 3, 3), variances), list(PILOT_AXES)) for _ in range(3)
        ]
        runs = [timed(lambda frame=frame: fit_pilot(frame)) for frame in frames]
        print(
            f"pilot of {items:,} × 5 × 3 × 3: {np.median([seconds for seconds, _ in runs]):.3f} s", flush=True
        )
        if items == 100:
            seconds, criterion = lme4(frames[0], "score ~ " + " + ".join(f"(1|{term})" for term in TERMS))
            print(f"  lme4: {seconds:.2f} s. Its criterion less ours: {criterion - runs[0][1].criterion:.1e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        bootstrap(np.random.default_rng(0))
        pilots(np.random.default_rng(1))
