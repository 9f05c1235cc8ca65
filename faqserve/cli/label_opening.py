"""Finds the labelling that `faqserve label` began on the same items, or starts one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from faqserve.errors import InputError
from faqserve_client import Client, NotFoundError
from faqserve_client._runner.banks import bank_name_for, find_bank, fitted
from faqserve_client._runner.flags import option
from faqserve_client._runner.score_tables import read_known
from faqserve_client._tables import read_text
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note
from faqserve_client.formats.identity import AT_MOST_TAG, LABELS_TAG, digest, known_digest
from faqserve_client.types import without_none

if TYPE_CHECKING:
    from faqserve.cli.label_items import Items

Json = dict[str, Any]
_USUAL_WIDTH = 0.1
"""As a share of the scale."""
_ANEW = "To keep its grades under other settings, write them with --export FILE, and give --new --known FILE"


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
        if self.scale is not None and not -1e100 < self.scale[0] < self.scale[1] < 1e100:
            raise InputError("--scale takes LOW HIGH, with LOW under HIGH")


def labelling_for(client: Client, source: str, options: LabelOptions) -> Json:
    """Return the latest labelling of these items, extended if the options say so, or else a new one."""
    items = _items(client, source, options)
    wanted, questions = _settings(items, options), [vars(question) for question in items.questions]
    # The same items and judges' scores find the same bank, wherever the file has moved.
    content = digest([questions, items.scale.low, items.scale.high, items.judges, items.hints])
    bank = bank_name_for(f"labels-{content}")
    earlier = client.request("GET", "/v1/sessions", params={"bank": bank, "tag": LABELS_TAG, "limit": 1})
    if earlier["items"] and not options.new:
        return _going_on(client, client.request("GET", f"/v1/labellings/{earlier['items'][0]['id']}"), wanted)
    if "rubric" not in wanted:
        raise InputError("these items have no labelling yet: say how to grade them with --rubric FILE")
    _make_bank(client, bank, items)
    names = {"model": items.names[0], "baseline": items.names[1] if len(items.names) > 1 else None}
    hints = dict(zip(("hints", "baseline_hints"), items.hints, strict=False))
    if not wanted.keys() & {"width", "budget", "threshold"}:
        wanted["width"] = _USUAL_WIDTH * items.scale.span
    body = {"bank": bank, "judges": list(items.judges), **names, **hints, **wanted}
    labelling: Json = client.request("POST", "/v1/labellings", json=body)
    note(f"began labelling {labelling['id']}")
    return labelling


def _items(client: Client, source: str, options: LabelOptions) -> "Items":
    from faqserve.banks.bank import Scale
    from faqserve.cli.label_items import items_of_run, items_of_table

    if Path(source).exists() or not source.isalnum():
        return items_of_table(Path(source), Scale(*options.scale or ()), options.column or ())
    if options.scale or options.column:
        raise InputError("--scale and --column are for a table, and a run has its own")
    try:
        return items_of_run(client, source)
    except NotFoundError:
        raise InputError(f"{source} is neither a file nor a session") from None


def _settings(items: "Items", options: LabelOptions) -> Json:
    """The labelling's settings, as far as they are given."""
    paired, bar = len(items.names) > 1, options.threshold if options.at_most is None else options.at_most
    if not paired and (options.margin is not None or options.baseline_name):
        raise InputError("--margin and --baseline-name are for two systems, whose table has `baseline_reply`")
    if options.margin is not None:
        bar = options.margin if items.lower_is_better else 0.0 - options.margin
    at_most = options.at_most is not None or (options.margin is not None and items.lower_is_better)
    known = dict(items.known)
    for id, label in (read_known(options.known, paired) if options.known else {}).items():
        if known.setdefault(id, label) != label:
            raise InputError(f"{options.known}: the label of {id!r} differs from that in the table")
    if unknown := known.keys() - {question.id for question in items.questions}:
        raise InputError(f"{options.known}: no item has the id {min(unknown)!r}")
    settings: Json = {"rubric": options.rubric and read_text(options.rubric).strip(), "known": known or None}
    settings |= {"threshold": bar, "at_most": None if bar is None else at_most, "seed": options.draw_seed}
    settings |= {"model": options.name, "baseline": options.baseline_name}
    return without_none(settings | {name: getattr(options, name) for name in ("width", "budget", "level")})


def _make_bank(client: Client, name: str, items: "Items") -> None:
    import numpy as np

    from faqserve.banks.archive import dump_bank
    from faqserve.banks.bank import Bank, Cells

    if (found := find_bank(client, name)) is not None:
        fitted(client, found)
        return
    bank = Bank(items.questions, (), Cells.from_dense(np.empty((0, len(items.questions)))), items.scale)
    client.add_bank(name, [(f"{name}.faqbank", dump_bank(bank))])


def _going_on(client: Client, labelling: Json, wanted: Json) -> Json:
    title = f"labelling {labelling['id']}"
    recorded = labelling | {"at_most": AT_MOST_TAG in labelling["tags"], "known": labelling["known_digest"]}
    asked = wanted | ({"known": known_digest(wanted["known"])} if "known" in wanted else {})
    changed: Json = {name: value for name, value in asked.items() if recorded[name] != value}
    if fixed := sorted(changed.keys() - {"width", "budget"}):
        raise InputError(f"these items have {title}, which began with another `{fixed[0]}`. {_ANEW}")
    if changed and labelling["status"] == "running":
        raise InputError(f"{title} has not finished, so its {min(changed)} stays. {_ANEW}")
    if changed:
        client.session(labelling["id"]).extend(**changed)
        labelling = client.request("GET", f"/v1/labellings/{labelling['id']}")
    note(f"{title} has {counted(labelling['result']['scored'], 'grade')} so far")
    return labelling
