"""The labels that people give to statistics and to counters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["mean", "total", "count", "min", "max", "quantile", "spread", "interval"]

Naming = Literal["blank", "odd", "none", "free", "usual"]
"""How some lines are labelled: `blank` unlike the others, `odd` against the others' pattern, `none` like all
the others, `free` where the others have no one pattern, or `usual` in the others' pattern."""

LONGEST_LABEL = 48
MOST_SUSPECTS = 40

# For each kind: the words that hardly mean anything else, and those that may as well name a model.
# A space stands for any punctuation, or none.
_WORDS: dict[Kind, tuple[str, str]] = {
    "interval": (
        "confidence interval|conf int|ci|ci ?9[059]|9[059] ci|margin of error|konfidenzintervall"
        "|intervalle de confiance|intervalo de confianza|置信区间",
        "ki|ic|moe|lower|upper|lower bound|upper bound",
    ),
    "spread": (
        "standard deviation|standard error|std dev|st dev|stdevp|std err|std error|std|variance|iqr"
        "|standardabweichung|stabw|standardfehler|varianz|[ée]cart type|erreur type|desviaci[óo]n est[áa]ndar"
        "|desviaci[óo]n t[íi]pica|desvio padr[ãa]o|deviazione standard"
        "|стандартное отклонение|标准差|標準偏差|표준 편차",
        "s d|s e|s e m|var|σ|sigma|range|spread|dev|cv|mad",
    ),
    "quantile": (
        "median|m[ée]diane|mediana|mediaan|медиана|中位数|中央値|중앙값|percentile|quartile|quantile",
        "med|mdn",
    ),
    "mean": (
        "mean|means|average|avg|mittelwert|durchschnitt|moyenne|promedio|média|gemiddelde|medelvärde|średnia"
        "|среднее|平均|平均值|平均値|均值|평균",
        "m|μ|µ|ø|mw|moy|media|mittel|ave|av|pass rate|success rate|difficulty",
    ),
    "total": (
        "grand total|sub total|total|totals|sum|overall|summary|summe|gesamt|gesamtergebnis|insgesamt|somme"
        "|suma|soma|totale|totaal|итого|всего|сумма|合计|总计|合計|総計|합계",
        "all|σύνολο|∑|aggregate|statistics|stats",
    ),
    "count": (
        "sample size",
        "n|count|counta|nobs|n obs|anzahl|nombre|recuento|количество|计数|个数|件数"
        "|(?:n|no|num|number|count)? (?:of)? (?:runs|seeds|samples|items|models|questions|observations)",
    ),
    "min": ("minimum|m[íi]nimo|минимум|最小值|最小値|최소", "min|worst|lowest|最小"),
    "max": ("maximum|m[áa]ximo|massimo|максимум|最大值|最大値|최대", "max|best|highest|最大"),
}
_SURE, _ORDINARY = (
    {kind: words[which].replace(" ?", " ").replace(" ", r"[\W_]*") for kind, words in _WORDS.items()}
    for which in (0, 1)
)
_QUANTILE = r"([0-9]{1,2}(?:\.[0-9])?) ?%|p([0-9]{1,2})|q([13])"

MAY_BE_STATISTIC = (
    rf"(?:^|[\W_])(?:{'|'.join(_SURE.values())})(?:[\W_]|$)"
    rf"|^[\W_]*(?:{'|'.join(_ORDINARY.values())})[\W_]*(?:\(.*\))?$"
)
"""Finds every label that `statistic` knows but for quantiles, in Python's and in Arrow's syntax."""


@dataclass(frozen=True)
class Statistic:
    kind: Kind
    whole: bool
    """Whether the label says nothing else, unlike "mean of seeds" and "mean-pooling"."""
    sure: bool
    """Whether the whole label is a word that hardly means anything else, unlike "Max" and "n"."""
    percent: float = 50


def statistic(label: str) -> Statistic | None:
    text = label.casefold().strip()
    if len(text) > LONGEST_LABEL or not re.search(MAY_BE_STATISTIC, text):
        return None
    core = re.sub(r"\(.*\)$", "", text) or text
    for sure, patterns in ((True, _SURE), (False, _ORDINARY)):
        for kind, words in patterns.items():
            if re.fullmatch(rf"[\W_]*(?:{words})[\W_]*", core):
                return Statistic(kind, True, sure)
    kinds = (kind for kind, words in _SURE.items() if re.search(rf"(?:^|[\W_])(?:{words})(?:[\W_]|$)", text))
    found = next(kinds, None)
    return None if found is None else Statistic(found, False, False, _percent(text))


def _percent(text: str) -> float:
    if "quartile" in text:
        return 75 if re.search("3|third|upper", text) else 25
    return float(number[0]) if "tile" in text and (number := re.search(r"[0-9]{1,2}", text)) else 50


def quantile(label: str) -> Statistic | None:
    """25%, p95 or Q1. These name questions too, so they count only beside other statistics."""
    if not (match := re.fullmatch(_QUANTILE, label.casefold().strip())):
        return None
    percent = 25 * int(match[3]) if match[3] else float(match[1] or match[2])
    return Statistic("quantile", False, False, percent)


def pattern(label: str) -> str:
    return re.sub(r"[0-9]+([.,][0-9]+)?", "#", label)


def breaks_pattern(label: str, others: Sequence[str]) -> bool:
    patterns = {pattern(other) for other in others[:1000]}
    return len(others) > 1 and len(patterns) == 1 and pattern(label) not in patterns


def naming(own: Sequence[str], others: Sequence[str]) -> Naming:
    if not any(own):
        return "blank"
    if all(not label or breaks_pattern(label, others) for label in own):
        return "odd"
    return "usual" if {*map(pattern, own)} & {*map(pattern, others)} else "free"


_REPEATS = "seed|epoch|run|repeat|repetition|rep|replicate|replication|trial|attempt|iteration|iter|fold|lauf"
_DIFFERENCES = "diff|difference|differenz|delta|δ|gap|gain|change|improvement"
_NUMBERS = "#|no|nr|num|number|nummer|numéro|número|n°|nº|№|id|idx|index|counter"


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+°?|[#№]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def names_a_repeat(name: str) -> bool:
    """Such as `seed`, `Run #` and `train_trial_index`."""
    return bool(re.fullmatch(rf"(random )?({_REPEATS})|(\w+ )?({_REPEATS}) ?({_NUMBERS})", _words(name)))


def names_a_difference(name: str) -> bool:
    return bool(re.search(rf"\b({_DIFFERENCES})\b", _words(name)))


def names_a_measure(name: str) -> bool:
    """What a call took, such as `total_input_tokens` or `Cost (USD)`. Small ones pass for scores."""
    which = (
        "total|avg|mean|n|num|input|output|prompt|completion|reasoning|thinking|cached?|read|write|api|tool"
        "|response|wall|run|elapsed|execution|inference|generation|instance|agent"
    )
    what = "tokens?|cost|price|latency|duration|time|runtime|seconds|length|chars|steps|turns|calls|retries"
    unit = "count|used|taken|in|out|usd|eur|dollars|ms|s|secs?|seconds|min"
    return bool(re.fullmatch(rf"(({which}) )*({what})( ({unit}))*", _words(name)))


def names_a_metric(name: str) -> bool:
    """Such as `f1`, `ROUGE-L` and `pass@1`."""
    metrics = r"f1|em|bleu|chrf|meteor|rouge ?\w*|bert ?score|precision|recall|acc norm|pass (at )?\d+"
    return bool(re.fullmatch(rf"({metrics})( score)?", _words(name)))


def names_a_counter(name: str) -> bool:
    """Such as `template no`, but also `prime_number`, so the values must agree."""
    return bool(re.fullmatch(rf"(\w+ ){{0,2}}({_NUMBERS})|row|line|step|order|rank|position|i", _words(name)))
