"""The options that every runner takes, declared once for the command line and for Python."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from faqserve_client._runner.flags import check_writable, option
from faqserve_client._scoring.spending import Price
from faqserve_client._views import flips
from faqserve_client.errors import InputError
from faqserve_client.formats.identity import LAST_PASS
from faqserve_client.types import CAPS, Json, SessionSettings

FOR_SUITES = ("task_width", "weights", "gate", "lower_is_better")
"""The options that only a suite takes."""


_FORMATS: dict[str, flips.Format] = {".md": "markdown", ".html": "html", ".txt": "text"}


@dataclass(frozen=True, kw_only=True)
class StopOptions:
    """When a run ends, short of a verdict."""

    width: Annotated[float | None, option("Stop once the interval is this narrow: 0.05 is about ±0.025.")] = (
        None
    )
    task_width: Annotated[float | None, option("Stop each task of a suite at this width.")] = None
    budget: Annotated[int | None, option("The most questions to ask.")] = None
    max_cost: Annotated[float | None, option("The most money to spend.")] = None
    max_tokens_total: Annotated[int | None, option("The most tokens to spend, in and out.")] = None
    waves: Annotated[
        int | None, option("Finish in at most this many rounds, each asked and answered whole.", min=1)
    ] = None
    level: Annotated[float | None, option("The confidence level, if not 0.95.")] = None


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    """What a model must score to pass."""

    threshold: Annotated[float | None, option("Pass if the score is at least this.")] = None
    at_most: Annotated[float | None, option("Pass if the score is at most this: lower is better.")] = None
    not_worse_than: Annotated[
        str | None,
        option(
            "Pass if no worse than this reference: a model of the history, the id of a finished run, "
            "or last-pass for the newest run that passed or had no gate.",
            metavar="REFERENCE",
        ),
    ] = None
    margin: Annotated[float | None, option("How much worse than the reference or the baseline passes.")] = (
        None
    )
    max_drift: Annotated[
        float | None, option("With last-pass, how much worse than the series' first run passes.")
    ] = None
    new_series: Annotated[
        bool, option("With last-pass, make this run the reference, and give no verdict.", "--new-series")
    ] = False
    shared: Annotated[
        bool, option("Leave out the few questions that the reference has no score for.", "--shared")
    ] = False
    gate: Annotated[
        Literal["overall", "tasks"] | None,
        option("What a suite's bar is for. Left out: each task with a margin, and else the overall score."),
    ] = None
    lower_is_better: Annotated[
        list[str] | None, option("A task of a suite on which low scores are good. Repeat it.", metavar="TASK")
    ] = None

    @property
    def is_relative(self) -> bool:
        """Whether the bar is counted from a reference or a baseline."""
        return self.not_worse_than is not None or self.margin is not None

    @property
    def is_a_series(self) -> bool:
        """Whether the run is gated against the last one that passed, and can take its place."""
        return self.not_worse_than == LAST_PASS

    @property
    def is_gated(self) -> bool:
        """Whether any option sets a bar."""
        return self.is_relative or self.threshold is not None or self.at_most is not None

    def _check_gate(self, paired: bool) -> None:
        if (self.threshold is not None) + (self.at_most is not None) + self.is_relative > 1:
            raise InputError("give either --threshold, or --at-most, or --not-worse-than with --margin")
        if self.not_worse_than is not None and paired:
            raise InputError("a paired run is judged against its baseline: give --margin alone")
        if self.margin is not None and self.not_worse_than is None and not paired:
            raise InputError("--margin goes with --not-worse-than, or with a baseline model")
        for flag, margin in (("--margin", self.margin), ("--max-drift", self.max_drift)):
            if margin is not None and not 0 <= margin < float("inf"):
                raise InputError(f"{flag} must be 0 or more, not {margin}")
        if self.shared and self.not_worse_than in (None, LAST_PASS):
            raise InputError("--shared goes with --not-worse-than and a model of the history")
        if (self.new_series or self.max_drift is not None) and not self.is_a_series:
            raise InputError(f"--new-series and --max-drift go with --not-worse-than {LAST_PASS}")
        if self.is_a_series and self.margin is None:
            raise InputError(f"--not-worse-than {LAST_PASS} needs a --margin, such as 0.05")


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How the models are named, priced and called."""

    name: Annotated[str | None, option("The model's name on the server.")] = None
    baseline_name: Annotated[str | None, option("The baseline's name, in a paired run.")] = None
    price: Annotated[Price | None, option("The price of a million tokens.", metavar="IN OUT")] = None
    baseline_price: Annotated[Price | None, option("The baseline's price.", metavar="IN OUT")] = None
    sampled: Annotated[
        bool | None,
        option(
            "Estimate a sampling model's expected score, and ask unsettled questions again. "
            "Left out, it follows the generation settings.",
            "--sampled/--no-sampled",
            show_default=False,
        ),
    ] = None
    attempts: Annotated[int | None, option("Calls for one question before it fails.", min=1)] = None
    failure_score: Annotated[
        float | None, option("The score of a question whose calls fail. Without it, the run stops.")
    ] = None

    @property
    def prices(self) -> tuple[Price | None, Price | None]:
        """The model's price and the baseline's."""
        return self.price, self.baseline_price


@dataclass(frozen=True, kw_only=True)
class ResumeOptions:
    """Which earlier run goes on."""

    top_up: Annotated[
        str | None, option("Ask just the questions that this row lacks, and fill them in.", metavar="MODEL")
    ] = None
    session: Annotated[
        str | None, option("Run or resume this session, with its bank and settings.", metavar="ID")
    ] = None
    study: Annotated[str | None, option("Resume this suite or race.", metavar="ID")] = None
    extend: Annotated[
        str | None, option("Take this finished session or study on to the limits given.", metavar="ID")
    ] = None
    same_model: Annotated[
        bool, option("The model is the one that the run began with, and has only moved.", "--same-model")
    ] = False

    @property
    def resumed(self) -> str | None:
        """The id of the session or the study that the run resumes or extends, if any."""
        return self.session or self.study or self.extend


@dataclass(frozen=True, kw_only=True)
class BankOptions(ResumeOptions):
    """Which questions are asked, and what steers the choice."""

    bank: Annotated[
        str | None, option("The bank, or in a suite TASK=BANK,... Named after the task, if left out.")
    ] = None
    history: Annotated[
        str,
        option(
            "Earlier models' scores: auto, none, an entry of `faqserve catalog`, a bank, or a file.",
            metavar="auto|none|NAME|FILE",
        ),
    ] = "none"
    parent: Annotated[
        str | None, option("A close relative: a model of the history, or a session. It only steers.")
    ] = None
    known: Annotated[
        Path | None,
        option("A table of ids and scores that you have already. They are not asked.", metavar="FILE"),
    ] = None
    hints: Annotated[
        Path | None,
        option("A table of ids and guesses, such as judges' scores. It only steers.", metavar="FILE"),
    ] = None
    method: Annotated[Literal["adaptive", "paper", "random"] | None, option("How questions are chosen.")] = (
        None
    )
    draw_seed: Annotated[int | None, option("Seeds the choice of questions.")] = None
    average: Annotated[Literal["weighted", "macro"] | None, option("macro weighs all groups alike.")] = None
    weights: Annotated[
        str | None, option("The tasks' say in the overall score, if not 1.", metavar="TASK=W,...")
    ] = None
    scale: Annotated[
        tuple[float, float] | None, option("A new bank's range of scores.", metavar="LOW HIGH")
    ] = None
    scale_of: Annotated[
        list[str] | None,
        option("The range of a further metric, or of a suite's task. Repeat it.", metavar="NAME=LOW,HIGH"),
    ] = None
    add_to_history: Annotated[bool, option("Let the scores improve the bank.", "--add-to-history")] = False
    add_questions: Annotated[
        bool, option("Give the bank the task's questions and weights.", "--add-questions")
    ] = False
    retire_questions: Annotated[
        bool, option("Retire the bank's questions that the task no longer has.", "--retire-questions")
    ] = False
    guided: Annotated[
        bool,
        option(
            "As `faqserve run` does: take a task's usual score, complete a bank that --limit cut short, "
            "and say what the run should cost and where to watch it.",
            "--guided",
        ),
    ] = False

    @property
    def scales(self) -> dict[str, tuple[float, float]]:
        """The scales that `scale_of` gives, by the name of the metric or the task."""
        found = {}
        for text in [self.scale_of] if isinstance(self.scale_of, str) else self.scale_of or ():
            name, _, ends = text.rpartition("=")
            try:
                low, high = map(float, ends.split(","))
            except ValueError:
                low = high = 0.0
            if not name or not -1e100 < low < high < 1e100:
                raise InputError(f"--scale-of takes NAME=LOW,HIGH with LOW under HIGH, not {text!r}")
            found[name] = low, high
        return found


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """Where the results go."""

    summary: Annotated[
        Path | None, option("Write a Markdown summary for a pull request.", metavar="FILE.md")
    ] = None
    junit: Annotated[Path | None, option("Write the verdicts for a CI server.", metavar="FILE.xml")] = None
    report: Annotated[
        list[Path] | None,
        option("Write what changed against the reference, as .md, .html or .txt. Repeat it.", metavar="FILE"),
    ] = None
    send_outputs: Annotated[bool, option("Let the server keep the model's replies.", "--send-outputs")] = (
        False
    )
    tag: Annotated[list[str] | None, option("A tag for the session. Repeat it.")] = None
    progress: Annotated[bool, option("Show how the run stands, on standard error.")] = True
    url: Annotated[str | None, option("The server.", envvar="FAQSERVE_URL")] = None
    token: Annotated[str | None, option("An access token.", envvar="FAQSERVE_TOKEN")] = None


@dataclass(frozen=True, kw_only=True)
class RunOptions(OutputOptions, BankOptions, ModelOptions, GateOptions, StopOptions):
    """All the options of a run, which the harnesses' `evaluate` functions also take as keywords.

    Each field is a flag of the commands, with `_` for `-`, and `--help` describes it. With no width, budget,
    cap or gate, a run asks every question once.
    """

    @property
    def asks_for_a_suite(self) -> bool:
        """Whether an option is given that only a suite takes."""
        named = any(getattr(self, name) is not None for name in FOR_SUITES)
        return named or self.study is not None or "=" in (self.bank or "")

    @property
    def session_settings(self) -> Json:
        """The options that go to the session: those with the name of one of the `SessionSettings`."""
        settings = {
            name: value for name, value in vars(self).items() if name in SessionSettings.__annotations__
        }
        # A switch that is off is not sent, so that it need not be repeated to resume a session.
        switches = {field.name for field in fields(self) if field.default is False}
        return (
            settings
            | {name: settings[name] or None for name in switches & settings.keys()}
            # The two files are read by `settings_from_tables`.
            | {"seed": self.draw_seed, "known": None, "hints": None}
        )

    def refuse(self, names: Iterable[str], what: str) -> None:
        """Raise `InputError` if any of these options is given, saying that `what` does not take it."""
        named = (
            name for name in names if getattr(self, name) is not None and getattr(self, name) is not False
        )
        if given := [f"--{name.replace('_', '-')}" for name in named]:
            raise InputError(f"{what} takes no {' or '.join(given)}")

    def check(self, paired: bool) -> None:
        """Refuse options that contradict each other, before anything is loaded or spent."""
        self._check_gate(paired)
        check_prices(self.prices)
        if sum(given is not None for given in (self.session, self.study, self.extend)) > 1:
            raise InputError("give only one of --session, --study and --extend")
        if self.same_model and not (self.resumed or self.top_up):
            raise InputError("--same-model goes with --session, --study, --extend or --top-up")
        if self.baseline_name is not None and not paired:
            raise InputError("--baseline-name names a baseline model, and none is given")
        if self.top_up is not None:
            stops = ("width", "budget", *CAPS.values(), "threshold", "at_most", "not_worse_than")
            self.refuse(stops, "--top-up asks every missing question, and")
        if isinstance(self.report, str | Path):
            raise InputError("`report` takes a list of files")
        for path in self.report or ():
            format_of(path)
            if not (paired or self.not_worse_than or self.parent or self.resumed):
                raise InputError(
                    "--report needs a model to compare with: --not-worse-than, --parent or a baseline"
                )
        if isinstance(self.tag, str):
            raise InputError("`tag` takes a list of tags")
        for path in filter(None, (self.summary, self.junit)):
            check_writable(path)


def format_of(path: Path) -> flips.Format:
    """Return a report's format from its file's ending. Raises `InputError` if it cannot be written."""
    if (format := _FORMATS.get(Path(path).suffix.lower())) is None:
        raise InputError(f"{path}: a report's name must end in .md, .html or .txt")
    check_writable(path)
    return format


def check_prices(prices: Iterable[Price | None]) -> None:
    """Raise `InputError` if a price is negative or not finite."""
    if any(not 0 <= part < float("inf") for price in prices for part in price or ()):
        raise InputError("a price must be 0 or more")


def check_call_cost(most: float | None) -> None:
    """Raise `InputError` unless a bound on one call's cost is left out, or is above 0 and finite."""
    if most is not None and not 0 < most < float("inf"):
        raise InputError(f"--max-call-cost must be above 0, not {most}")


def run_options(options: RunOptions | None, given: Mapping[str, Any]) -> RunOptions:
    """Return `options`, or the defaults, with the `given` fields replaced."""
    try:
        return replace(options or RunOptions(), **given)
    except TypeError as error:
        raise InputError(str(error).replace("RunOptions.__init__()", "the run")) from None
