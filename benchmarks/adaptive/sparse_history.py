"""Gains when the paper-size simulated history is thinned, and when sessions are fed back into it.

The bank is simulated from a factor model, which flatters factor models: these are no results on real data.
"""

from dataclasses import replace

import faqserve
from benchmarks.adaptive.banks import bank_of, paper_size_scores, parser, row
from benchmarks.adaptive.trials import gains
from faqserve.adaptive.holdout.paper_tuning import with_paper_model
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.holdout.splitting import thinned
from faqserve.adaptive.paper.model import PaperPolicy
from faqserve.banks.bank import HistoryRow
from faqserve.banks.merging import append_rows

BUDGETS = (301, 1203)
TRIED, FED_BACK = 12, 50


def best_paper_gains(fitted, models):
    """A thinned history has no row to tune on, so the paper gets its best uniform part on the test models."""
    model = with_paper_model(fitted, []).paper
    by_part = []
    for part in (0.05, 0.25, 0.75):
        tuned = replace(fitted, paper=replace(model, policies=((1, PaperPolicy(uniform_part=part)),)))
        by_part.append(
            gains(tuned, [(scores, {"method": "paper"}) for scores in models], BUDGETS, lag=0.1)[0]
        )
    return [max(column) for column in zip(*by_part, strict=True)]


def with_sessions(fitted, models):
    rows = []
    for number, scores in enumerate(models):
        replay = Replay(faqserve.Session(fitted, budget=BUDGETS[-1], seed=1000 + number), scores)
        replay.run(lag=0.1)
        rows.append((HistoryRow(f"session-{number}", origin="session"), dict(replay.session.scores)))
    return faqserve.fit(append_rows(fitted.bank, rows))


def main():
    options = parser(__doc__)
    options.add_argument("--observed", default="0.1,0.01,0.001")
    arguments = options.parse_args()
    scores = paper_size_scores(arguments.data)
    tried, fed_back = scores[:TRIED].astype(float), scores[TRIED : TRIED + FED_BACK].astype(float)
    if arguments.tuning:
        tried = scores[-TRIED:].astype(float)
    history = bank_of(scores[TRIED + FED_BACK : len(scores) - TRIED * arguments.tuning])
    models = [(scores, {}) for scores in tried]
    row("Observed", f"Gain at {BUDGETS} labels", "Paper's method", f"After {FED_BACK} sessions")
    for share in map(float, arguments.observed.split(",")):
        fitted = faqserve.fit(thinned(history, share, seed=0))
        before, after = (
            gains(fit, models, BUDGETS, lag=0.1)[0] for fit in (fitted, with_sessions(fitted, fed_back))
        )
        row(f"{share:.1%}", before, best_paper_gains(fitted, tried), after)


if __name__ == "__main__":
    main()
