"""The tuned constants of the intervals, the policy and the pacing, in one record.

They were set on simulated models and on rows inside the histories, never on held-out rows.
`python -m benchmarks.adaptive.ablation` shows what each allowance buys, and docs/method.md has the equations.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The engine's tuned constants."""

    # The fixed interval.
    doubt: float = 0.8
    """A variance that rests on k equal surprises counts 1 + doubt·z²/k times, as it is itself an estimate."""
    skew: float = 2 / 3
    """How fast the variance grows towards the long tail. It is near Cornish and Fisher's figure."""
    predicted_skew: float = 2.0
    """A few terms give a poor third moment, so the predicted one counts this many times as much."""
    guard: float = 1.0
    """How much of the rule of three's allowance for unseen surprises is made."""

    # The anytime interval.
    gaps: tuple[float, ...] = (0.004, 0.01, 0.022, 0.044, 0.09, 0.2)
    capitals: tuple[float, ...] = (0.04, 0.08, 0.2, 0.45, 0.16, 0.07)
    """A gambler bets on each gap. Most of the capital is on those at which people stop or decide."""
    most_staked: float = 0.9
    """The share of its capital that a gambler can lose on one bet, so that none is ever ruined."""
    bar_allowance: float = 1.17
    """A threshold's own error counts this many times its usual interval, since every score is a look."""

    # A gate that asks its reference's draws again. None of these bears on coverage.
    margin_gaps: tuple[float, ...] = (0.5, 1.0, 3.0)
    margin_capitals: tuple[float, ...] = (0.05, 0.92, 0.03)
    """The gamblers on a pass bet on these multiples of the margin."""
    mixing_at_a_margin: float = 0.1
    """About how much log-capital is lost by backing three of them."""
    flip_caution: float = 1.0
    """A term's variance counts as larger by this, times the margin and the size of a flip."""
    usual_flips: float = 0.03
    usual_flips_weight: float = 150
    """The share of answers that is expected to flip, and how many draws that guess is worth."""
    usual_noise: float = 0.22
    """The variance of one term of a model that samples, if little is predicted."""
    series_misses: float = 0.06
    """A series is so long that an unchanged model lacks a verdict this often, over the error rate."""
    nearly_all: float = 0.8
    """A series that needs this share of the questions asks them all."""
    least_chance: float = 0.8
    """A reference counts as too small if such a model would pass less often."""

    # Which questions are asked.
    horizon: float = 2.3
    earliest: float = 45
    """The interval is taken to be read at `horizon` times the labels so far, or at `earliest` if later."""
    anytime_part: float = 0.45
    """How much the anytime interval's width counts, beside the fixed one's."""
    sharpness: float = 5.0
    """Whether the spread or the guard will set the width is uncertain, so their maximum is this norm."""
    least_floor: float = 0.18
    """It keeps a forecast that is sure and wrong from costing much."""

    # How many questions are out. None of these bears on coverage.
    fewest_to_forecast: int = 20
    """With fewer scores, a forecast is a guess and the draws would be steered no better than at random."""
    caution: float = 0.3
    """Draws go out up to the forecast of the run's length, less this many of its standard errors."""
    kurtosis: float = 6.0
    """That of a usual term, from which follows the error of such a forecast."""
    learning: float = 0.27
    """A cautious forecast takes the terms' mean variance to fall with this power of their number."""
    trust_in_forecast: float = 0.5
    """How much the predicted variance counts for the draws to come, beside that which was seen."""
    lateness: float = 3.0
    """How many times the usual odds of being wrong an answer has that is still out."""
    spare: float = 0.02
    """The share of draws that go out beyond the forecast."""
    haste: float = 0.75
    """How much that share grows for a caller so wide that a full run would take only a round or two."""
    fewest_for_a_width: float = 4.0
    """No run to a width w is expected to take fewer than this over w, which the guard alone nearly needs."""
    mixing: float = 0.7
    """About how much log-capital is lost by backing several gamblers in the place of the best."""
    hope: float = 0.85
    """A gate sends what a verdict needs if the score is this many standard errors further from the bar."""
    gate_growth: float = 2.0
    """But no more than this many times the scores that are back."""
    gate_lead: float = 0.1
    """A gate's draws may always run this share past the counted ones."""
    sweep_growth: float = 1.5
    """Past one full run, a sampled model's draws are at most this many times the scores that are back."""
    largest_top_up: float = 0.05
    """As a share of the draws, where the forecast is met and the rule does not yet hold."""
    scores_per_gap: int = 32
    """How many scores it takes to pay for the bound on a missing one."""
    most_gaps: float = 0.125
    """The share of the draws that may lack a score, in a session that is told not to wait."""
    first_wave: float = 0.2
    """As a share of the whole run."""
    wave_caution: float = 0.3
    last_wave_margin: float = 1.2
    """These two are standard errors of the forecast: under it for a middle wave, and over it for the last."""
    least_gate_wave: float = 0.6
    """As a share of the draws before it."""
    price_doubt: float = 20.0
    """After k prices, a call in flight is taken to cost 1 + price_doubt/k times the dearest of them."""


TUNING = Tuning()
