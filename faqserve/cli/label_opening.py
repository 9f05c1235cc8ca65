"""Finds the labelling that `faqserve label` began on the same items, or starts one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from faqserve.errors import InputError
from faqserve_client import Client, NotFoundError
from faqserve_client._rubrics import rubric_text
from faqserve_client._runner.banks import find_bank, fitted
from faqserve_client._runner.flags import option
from faqserve_client._runner.score_tables import read_known
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note, warn
from faqserve_client.formats.identity import AT_MOST_TAG, LABELS_TAG, known_digest
from faqserve_client.types import without_none

if TYPE_CHECKING:
    from faqserve.service.label_items import Items

Json = dict[str, Any]
_USUAL_WIDTH = 0.1
"""As a share of the scale."""


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """What people are asked, and when they can stop."""

    rubric: Annotated[Path | None, option("A text file that says how to grade.", metavar="FILE")] = None
    scale: Annotated[
        tuple[float, float] | None,
        option("A table's range of marks, if not fail and pass.", metavar="LOW HIGH"),
    ] = None
    column: Annotated[
        list[str] | None, option("A column with an unusual name. Repeat it.", metavar="ROLE=COLUMN")
    ] = None
    known: Annotated[Path | None, option("A table of ids and labels that you have.", metavar="FILE")] = None
    width: Annotated[float | None, option("Stop at this width. Left out, a tenth of the scale.")] = None
    budget: Annotated[int | None, option("The most items to grade.")] = None
    threshold: Annotated[float | None, option("Pass if people's figure is at least this.")] = None
    at_most: Annotated[float | None, option("Pass if people's figure is at most this.")] = None
    margin: Annotated[float | None, option("Pass if no more than this worse than the baseline.", min=0)] = (
        None
    )
    level: Annotated[float | None, option("The confidence level, if not 0.95.")] = None
    draw_seed: Annotated[int | None, option("Seeds the choice of items.")] = None
    name: Annotated[str | None, option("The system's name.")] = None
    baseline_name: Annotated[str | None, option("The second system's name.")] = None
    new: Annotated[bool, option("Begin again, though these items have a labelling.", "--new")] = False

    def check(self) -> None:
        """Refuse options that contradict each other."""
        if sum(bar is not None for bar in (self.threshold, self.at_most, self.margin)) > 1:
            raise InputError("give only one of --threshold, --at-most and --margin")


def labelling_for(client: Client, source: str, options: LabelOptions) -> Json:
    """Return the labelling that `source` names or whose items it has, or else begin one.

    A finished one is extended if the options say so.
    """
    session = _session_named(client, source, options)
    if session is not None and LABELS_TAG in session["tags"]:
        if options.new or options.known:
            raise InputError("--new and --known are for a table or a run, and this is a labelling's id")
        wanted = _settings(options, bool(session["baseline"]), AT_MOST_TAG in session["tags"])
        return _going_on(client, session["id"], wanted, known={})
    items = _items(client, session or Path(source), options)
    wanted = _settings(options, len(items.names) > 1, items.lower_is_better)
    body: Json = items.as_request() | {"rubric": items.rubric, **wanted}
    if not options.new and (earlier := _labellings(client, bank=body["bank"], limit=1)):
        return _going_on(client, earlier[0]["id"], wanted, items.known)
    if not options.new:
        _refuse_to_pass_over(client, body["model"])
    if body["rubric"] is None:
        raise InputError("these items have no labelling yet: say how to grade them with --rubric FILE")
    if not body.keys() & {"width", "budget", "threshold"}:
        body["width"] = _USUAL_WIDTH * items.scale.span
    _make_bank(client, body["bank"], items)
    labelling: Json = client.request("POST", "/v1/labellings", json=body)
    note(f"began labelling {labelling['id']}")
    return labelling


def _labellings(client: Client, **filters: object) -> list[Json]:
    return list(client.request("GET", "/v1/sessions", params={"tag": LABELS_TAG, **filters})["items"])


def _refuse_to_pass_over(client: Client, model: str) -> None:
    """A file that was edited overnight has other items, and its grades would seem to be lost."""
    for other in _labellings(client, search=model, status="running"):
        if other["model"] == model and other["result"]["scored"]:
            raise InputError(
                f"labelling {other['id']} of {model!r} is unfinished, and began with other items or judges' "
                "scores. Give its id in place of the file to go on with it, or --new to begin another. "
                f"{_advice_on_keeping(other)}"
            )


def _advice_on_keeping(labelling: Json) -> str:
    return (
        f"To keep its grades in a new one, write them with `faqserve label {labelling['id']} --export FILE`, "
        "and give --new --known FILE"
    )


def _session_named(client: Client, source: str, options: LabelOptions) -> Json | None:
    if Path(source).exists() or not source.isalnum():
        return None
    if options.scale or options.column:
        raise InputError(f"--scale and --column are for a table, and {source} is no file")
    try:
        return dict(client.session(source).info)
    except NotFoundError:
        raise InputError(f"{source} is neither a file nor a session") from None


def _items(client: Client, source: Path | Json, options: LabelOptions) -> "Items":
    from faqserve.banks.bank import Scale
    from faqserve.cli.label_runs import items_of_run
    from faqserve.service.label_copies import without_copies
    from faqserve.service.label_items import items_of_table

    if isinstance(source, Path):
        items = items_of_table(source, Scale(*options.scale or ()), options.column or ())
    else:
        items = items_of_run(client, source)
    items = without_copies(items if options.known is None else _with_known(items, options.known))
    for warning in items.warnings:
        warn(warning)
    for line in items.notes:
        note(line)
    return items


def _with_known(items: "Items", path: Path) -> "Items":
    known, ids, scale = dict(items.known), {question.id for question in items.questions}, items.scale
    for id, label in read_known(path, len(items.names) > 1).items():
        if id not in ids:
            raise InputError(f"{path}: no item has the id {id!r}")
        if not all(scale.low <= one <= scale.high for one in (label if isinstance(label, list) else [label])):
            raise InputError(f"{path}: the label of {id!r} is outside {scale.low:g} to {scale.high:g}")
        if known.setdefault(id, label) != label:
            raise InputError(f"{path}: the label of {id!r} differs from that in the table")
    return replace(items, known=known)


def _settings(options: LabelOptions, paired: bool, lower_is_better: bool) -> Json:
    """The labelling's settings, as far as they are given."""
    bar = options.threshold if options.at_most is None else options.at_most
    if not paired and (options.margin is not None or options.baseline_name):
        raise InputError("--margin and --baseline-name are for two systems, whose table has `baseline_reply`")
    if options.margin is not None:
        bar = options.margin if lower_is_better else 0.0 - options.margin
    at_most = options.at_most is not None or (options.margin is not None and lower_is_better)
    settings: Json = {"rubric": options.rubric and rubric_text(options.rubric)}
    settings |= {"threshold": bar, "at_most": None if bar is None else at_most, "seed": options.draw_seed}
    settings |= {"model": options.name, "baseline": options.baseline_name}
    return without_none(settings | {name: getattr(options, name) for name in ("width", "budget", "level")})


def _make_bank(client: Client, name: str, items: "Items") -> None:
    from faqserve.banks.archive import dump_bank

    if (found := find_bank(client, name)) is not None:
        fitted(client, found)
    else:
        client.add_bank(name, [(f"{name}.faqbank", dump_bank(items.as_bank()))])


def _going_on(client: Client, id: str, wanted: Json, known: Mapping[str, Any]) -> Json:
    labelling: Json = client.request("GET", f"/v1/labellings/{id}")
    title, anew = f"labelling {id}", _advice_on_keeping(labelling)
    recorded = labelling | {"at_most": AT_MOST_TAG in labelling["tags"], "known": labelling["known_digest"]}
    asked = wanted | ({"known": known_digest(known)} if known else {})
    changed: Json = {name: value for name, value in asked.items() if recorded[name] != value}
    if fixed := sorted(changed.keys() - {"width", "budget"}):
        raise InputError(f"{title} of these items began with another `{fixed[0]}`. {anew}")
    if changed and labelling["status"] == "running":
        raise InputError(f"{title} has not finished, so its {min(changed)} stays. {anew}")
    if changed:
        client.session(id).extend(**changed)
        labelling = client.request("GET", f"/v1/labellings/{id}")
    note(f"{title} has {counted(labelling['result']['scored'], 'grade')} so far")
    return labelling
