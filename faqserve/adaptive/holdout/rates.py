"""Held-out rows as the rates of models that sample, and real sessions on coins flipped with them."""

import math
from dataclasses import replace

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.holdout.splitting import Split
from faqserve.adaptive.inference.estimands import shares_of
from faqserve.adaptive.sessions.observations import Observation
from faqserve.adaptive.sessions.session import Session
from faqserve.banks.bank import Bank, Cells
from faqserve.banks.noise import Noise
from faqserve.banks.sampling import sampling_of

# With more samples than this, a rate's own error hides under 2 % of the noise.
_MOST_EPOCHS_GUESSED = 64


def as_rates(split: Split) -> tuple[Split, int]:
    """The split with rates for scores, and how many of its rows were single samples.

    A mean of k samples lies nearer to 0 or 1 than its rate does, and coins flipped with it would be too
    tame. So each row is drawn towards its mean until the coins have the noise that the row shows.
    """
    history, shares = split.history, shares_of(split.history)
    known = [history.cells.row(position) for position in range(len(history.rows))]
    tried = [(np.arange(len(shares), dtype=np.int32), scores) for scores in split.scores]
    bank = replace(history, rows=(*history.rows, *split.models), cells=Cells.from_rows([*known, *tried]))
    noise, rates, single = Noise(bank), [], 0
    counts = [_epochs(bank, position, scores) for position, scores in enumerate(split.scores, len(known))]
    for position, (scores, epochs) in enumerate(zip(split.scores, counts, strict=True), len(known)):
        if not scores.any() or (scores == 1).all():
            # Such a row shows no count of its own, and its model may well differ at the next sample.
            epochs = epochs if epochs > 1 else max(counts)
            surprise = 1 / (len(scores) * epochs + 2)
            rates.append(scores.clip(surprise, 1 - surprise))
            single += epochs == 1
            continue
        single += epochs == 1
        variances = scores * (1 - scores) / (1 - 1 / epochs) if epochs > 1 else noise.variances(position, 1)
        mean = float(shares @ scores)
        between = max(mean * (1 - mean) - float(shares @ variances), 0.0)
        kept = math.sqrt(min(between / max(float(shares @ (scores - mean) ** 2), 1e-300), 1.0))
        rates.append((mean + kept * (scores - mean)).clip(0, 1))
    return replace(split, scores=np.array(rates)), single


def _epochs(bank: Bank, position: int, scores: Floats) -> float:
    """Where the row does not say, the fewest samples of which its scores could be means."""
    if (stated := sampling_of(bank, position).averaged_epochs) > 1:
        return stated
    fitting = (
        k
        for k in range(1, _MOST_EPOCHS_GUESSED + 1)
        if np.allclose(scores, (scores * k).round() / k, 0, 6e-4)
    )
    return next(fitting, math.inf)


def assumption(single: int, models: int) -> str | None:
    """The note that a backtest needs if `single` of its rows were single samples, or None if none was."""
    if not single:
        return None
    return (
        f"The history has no rates, only right or wrong, for {single:,} of the {models:,} replayed rows. All "
        "that other rows cannot predict of them was assumed to be sampling noise, which tends to overstate "
        "the calls. Rows of several epochs give a closer figure."
    )


def flip_coins(
    session: Session, rates: Floats, random: np.random.Generator, most_calls: float = math.inf
) -> None:
    """Plays a model that samples, in batches of a thirty-second of the calls so far."""
    positions, scale = session.bank.question_positions, session.bank.scale
    while not session.finished and len(session.draws) < most_calls:
        draws = session.draw(1 + len(session.draws) // 32)
        right = random.random(len(draws)) < rates[[positions[draw.question] for draw in draws]]
        session.observe(
            Observation(scale.high if one else scale.low, draw=draw.index)
            for draw, one in zip(draws, right.tolist(), strict=True)
        )
