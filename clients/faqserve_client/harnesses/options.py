"""The options that every runner takes, declared once for the command line and for Python."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from faqserve_client.commands import check_writable, option
from faqserve_client.errors import InputError
from faqserve_client.models import Json, SessionSettings
from faqserve_client.spending import Price


@dataclass(frozen=True)
class RunOptions:
    """With no width, budget, cap or gate, a run asks every question once.

    A field with the name of one of the `SessionSettings` goes to the session. Add new fields at the end.
    """

    bank: Annotated[str | None, option("The bank. Named after the task, if left out.")] = None
    name: Annotated[str | None, option("The model's name on the server.")] = None
    baseline_name: Annotated[str | None, option("The baseline's name, in a paired run.")] = None
    session: Annotated[
        str | None, option("Run or resume this session, with its bank and settings.", metavar="ID")
    ] = None
    width: Annotated[float | None, option("Stop once the interval is this narrow.")] = None
    budget: Annotated[int | None, option("The most questions to ask.")] = None
    level: Annotated[float | None, option("The confidence level, if not 0.95.")] = None
    average: Annotated[Literal["weighted", "macro"] | None, option("macro weighs all groups alike.")] = None
    method: Annotated[Literal["adaptive", "paper", "random"] | None, option("How questions are chosen.")] = (
        None
    )
    parent: Annotated[
        str | None, option("A close relative: a model of the history, or a session. It only steers.")
    ] = None
    draw_seed: Annotated[int | None, option("Seeds the choice of questions.")] = None
    tag: Annotated[list[str] | None, option("A tag for the session. Repeat it.")] = None
    add_to_history: Annotated[bool, option("Let the scores improve the bank.", "--add-to-history")] = False
    add_questions: Annotated[
        bool, option("Give the bank the task's questions and weights.", "--add-questions")
    ] = False
    scale: Annotated[
        tuple[float, float] | None, option("A new bank's range of scores.", metavar="LOW HIGH")
    ] = None
    failure_score: Annotated[
        float | None, option("The score of a question whose calls fail. Without it, the run stops.")
    ] = None
    attempts: Annotated[int | None, option("Calls for one question before it fails.", min=1)] = None
    threshold: Annotated[float | None, option("Pass if the score is at least this.")] = None
    not_worse_than: Annotated[
        str | None, option("Pass if no worse than this row of the history.", metavar="MODEL")
    ] = None
    margin: Annotated[float | None, option("How much worse than that row, or a paired baseline, passes.")] = (
        None
    )
    summary: Annotated[
        Path | None, option("Write a Markdown summary for a pull request.", metavar="FILE.md")
    ] = None
    url: Annotated[str | None, option("The server.", envvar="FAQSERVE_URL")] = None
    token: Annotated[str | None, option("An access token.", envvar="FAQSERVE_TOKEN")] = None
    progress: Annotated[bool, option("Show a line on standard error.")] = True
    at_most: Annotated[float | None, option("Pass if the score is at most this: lower is better.")] = None
    sampled: Annotated[
        bool | None,
        option(
            "Estimate a sampling model's expected score, and ask unsettled questions again. "
            "Left out, it follows the generation settings.",
            "--sampled/--no-sampled",
            show_default=False,
        ),
    ] = None
    max_cost: Annotated[float | None, option("The most money to spend.")] = None
    max_tokens_total: Annotated[int | None, option("The most tokens to spend, in and out.")] = None
    price: Annotated[Price | None, option("The price of a million tokens.", metavar="IN OUT")] = None
    baseline_price: Annotated[Price | None, option("The baseline's price.", metavar="IN OUT")] = None

    @property
    def prices(self) -> tuple[Price | None, Price | None]:
        return self.price, self.baseline_price

    @property
    def session_settings(self) -> Json:
        own = {name: value for name, value in vars(self).items() if name in SessionSettings.__annotations__}
        # A switch that is off is not sent, so that it need not be repeated to resume a session.
        switches = {field.name for field in fields(self) if field.default is False}
        return own | {name: own[name] or None for name in switches & own.keys()} | {"seed": self.draw_seed}

    def check(self, paired: bool) -> None:
        """Before anything is loaded or spent."""
        relative = self.not_worse_than if self.margin is None else self.margin
        if sum(bar is not None for bar in (self.threshold, self.at_most, relative)) > 1:
            raise InputError("give either --threshold, or --at-most, or --not-worse-than with --margin")
        if self.not_worse_than is not None and paired:
            raise InputError("a paired run is judged against its baseline: give --margin alone")
        if self.margin is not None and self.not_worse_than is None and not paired:
            raise InputError("--margin goes with --not-worse-than, or with a baseline model")
        if self.margin is not None and not 0 <= self.margin < float("inf"):
            raise InputError(f"--margin must be 0 or more, not {self.margin}")
        if self.baseline_name is not None and not paired:
            raise InputError("--baseline-name names a baseline model, and none is given")
        check_prices(self.prices)
        if isinstance(self.tag, str):
            raise InputError("`tag` takes a list of tags")
        if self.summary is not None:
            check_writable(self.summary)


def check_prices(prices: Iterable[Price | None]) -> None:
    if any(not 0 <= part < float("inf") for price in prices for part in price or ()):
        raise InputError("a price must be 0 or more")


def run_options(options: RunOptions | None, given: Mapping[str, Any]) -> RunOptions:
    try:
        return replace(options or RunOptions(), **given)
    except TypeError as error:
        raise InputError(str(error).replace("RunOptions.__init__()", "the run")) from None
