"""The labels that people give to statistics and to counters."""

import re
from collections.abc import Sequence
from typing import Literal

Wording = Literal["statistic", "word", "phrase"]
"""How strongly a label suggests a summary. A `statistic`, such as "Mean", hardly means anything else. A
`word`, such as "Max", may as well name a model. A `phrase`, such as "mean-pool", only holds a statistic."""

LONGEST_LABEL = 48
MOST_SUSPECTS = 40

# A space stands for any punctuation, or none.
_STATISTICS = (
    "means?|average|avg|(?:grand|sub)? totals?|sum|overall|summary|median|minimum|maximum|percentile|quartile"
    "|std|st dev|stdevp|std dev|std err|std error|standard deviation|standard error|variance|iqr|sample size"
    "|confidence interval|ci|ci 9[059]|9[059] ci|margin of error"
    "|mittelwert|durchschnitt|summe|gesamt|standardabweichung|moyenne|somme|[ée]cart type"
    "|promedio|suma|среднее|итого|平均[值値]?|合[计計]|标准差"
    "|평균|합계"
).replace(" ", r"[\W_]*")
_WORDS = (
    "min|max|best|worst|lowest|highest|最[大小][值値]?"
    "|m|μ|µ|ø|media|all|s d|s e|s e m|var|σ|range|lower|upper"
    "|pass rate|success rate|difficulty|n|count|anzahl"
    "|(?:n|no|num|number)? (?:of)? (?:runs|seeds|samples|items|models|questions)"
).replace(" ", r"[\W_]*")
_PERCENTILES = (
    *(("min|lowest|best|worst|最小", 0), ("max|highest|best|worst|最大", 100)),
    *(("median", 50), ("tile", 25), ("tile", 75)),
)
_HOLDS_A_STATISTIC = rf"(?:^|[\W_])(?:{_STATISTICS})(?:[\W_]|$)"

MAY_BE_STATISTIC = rf"{_HOLDS_A_STATISTIC}|^[\W_]*(?:{_WORDS})[\W_]*(?:\(.*\))?$"
"""Finds every label that `wording` knows, in Python's and in Arrow's syntax."""


def wording(label: str) -> Wording | None:
    """How strongly the label suggests a summary, or None if it does not."""
    text = label.casefold().strip()
    if len(text) > LONGEST_LABEL or not re.search(MAY_BE_STATISTIC, text):
        return None
    core = re.sub(r"\(.*\)$", "", text) or text
    if re.fullmatch(rf"[\W_]*(?:{_STATISTICS})[\W_]*", core):
        return "statistic"
    return "phrase" if re.search(_HOLDS_A_STATISTIC, text) else "word"


def is_percentile(label: str) -> bool:
    """Such as the "25%" of pandas' `describe`."""
    return bool(re.fullmatch(r"[0-9]{1,2}(\.[0-9])? ?%", label.strip()))


def percentiles_of(label: str) -> list[float]:
    """The percentiles that a label may stand for, such as 50 for "Median"."""
    if is_percentile(label):
        return [float(label.strip(" %"))]
    return [percent for words, percent in _PERCENTILES if re.search(words, label.casefold())]


def suspected(labels: Sequence[str]) -> dict[str, Wording]:
    """Those of a table's labels that may be summaries', with their wording."""
    found = {label.strip(): kind for label in labels if (kind := wording(label))}
    if len(found) > MOST_SUSPECTS:
        found = dict([(label, kind) for label, kind in found.items() if kind != "phrase"][:MOST_SUSPECTS])
    # A percentage may be a setting too, so it is suspected only beside a statistic.
    if "statistic" in found.values() and len(percentiles := list(filter(is_percentile, labels))) < 10:
        found |= dict.fromkeys(percentiles, "word")
    return found


def pattern(label: str) -> str:
    """The label with a # for each number."""
    return re.sub(r"[0-9]+([.,][0-9]+)?", "#", label)


def breaks_pattern(label: str, others: Sequence[str]) -> bool:
    """Whether the other labels differ only in their numbers, and this one is unlike them."""
    patterns = {pattern(other) for other in others[:1000]}
    return len(others) > 1 and len(patterns) == 1 and pattern(label) not in patterns


_REPEATS = "seed|epoch|run|repeat|repetition|rep|replicate|replication|trial|attempt|iteration|iter|fold|lauf"
_DIFFERENCES = "diff|difference|differenz|delta|δ|gap|gain|change|improvement"
_NUMBERS = "#|no|nr|num|number|nummer|numéro|número|n°|nº|№|id|idx|index|counter"


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+°?|[#№]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def names_a_repeat(name: str) -> bool:
    """Whether a column's name is that of a run's number, such as `seed`, `Run #` and `train_trial_index`."""
    return bool(re.fullmatch(rf"(random )?({_REPEATS})|(\w+ )?({_REPEATS}) ?({_NUMBERS})", _words(name)))


def names_a_difference(name: str) -> bool:
    """Whether a column's name has a word such as `delta` or `gain`."""
    return bool(re.search(rf"\b({_DIFFERENCES})\b", _words(name)))


def names_a_measure(name: str) -> bool:
    """Whether a column's name says what a call took, such as `total_input_tokens` or `Cost (USD)`."""
    which = (
        "total|avg|mean|n|num|input|output|prompt|completion|reasoning|thinking|cached?|read|write|api|tool"
        "|response|wall|run|elapsed|execution|inference|generation|instance|agent"
    )
    what = "tokens?|cost|price|latency|duration|time|runtime|seconds|length|chars|steps|turns|calls|retries"
    unit = "count|used|taken|in|out|usd|eur|dollars|ms|s|secs?|seconds|min"
    return bool(re.fullmatch(rf"(({which}) )*({what})( ({unit}))*", _words(name)))


def names_a_metric(name: str) -> bool:
    """Whether a name is a well-known metric's, such as `f1`, `ROUGE-L` and `pass@1`."""
    metrics = r"f1|em|bleu|chrf|meteor|rouge ?\w*|bert ?score|precision|recall|acc norm|pass (at )?\d+"
    return bool(re.fullmatch(rf"({metrics})( score)?", _words(name)))


def names_a_counter(name: str) -> bool:
    """Whether a column's name may be a counter's. `template no` is one, but `prime_number` passes too."""
    return bool(re.fullmatch(rf"(\w+ ){{0,2}}({_NUMBERS})|row|line|step|order|rank|position|i", _words(name)))
