"""A finished run's replies, as items for people to grade."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from faqserve.banks.bank import Question, Scale
from faqserve.errors import InputError
from faqserve.service.label_items import REFERENCES, SIDES, Items
from faqserve.tables.spelling import key
from faqserve_client import Client
from faqserve_client._llm.answers.statements import without_reasoning
from faqserve_client._replies.kept import kept, kept_judging
from faqserve_client._runner.banks import bank_questions
from faqserve_client._views.formatting import counted
from faqserve_client.formats.identity import facts_in, says_lower_is_better
from faqserve_client.formats.questions import REFERENCE, REPLIES


def items_of_run(client: Client, info: Mapping[str, Any]) -> Items:
    """Take a finished session's questions, its scores as the judge's, and the replies that were kept."""
    result, title = info["result"], f"session {info['id']}"
    if info["status"] != "finished":
        raise InputError(f"{title} has not finished")
    if re.search(r"[@^]\d+$", facts_in(info["tags"]).get("metric", "")):
        raise InputError(f"each score of {title} is that of several replies: run it without --repeats")
    draws = list(client.items(f"/v1/sessions/{info['id']}/draws", outputs=True))
    scored = {draw["question"]: draw for draw in draws if draw["counted"]}
    if (
        info["known_scores"]
        or len(scored) < result["questions"]
        or (info["sampled"] and len(draws) > len(scored))
    ):
        # The questions that a session chose are no fair sample, and the others have no reply to grade.
        advice = "Run it again with no --width, --budget, gate or --known"
        if not (info["sampled"] or info["known_scores"] or info["study"]):
            advice = f"Give its command --extend {info['id']} --budget {result['questions']}"
        raise InputError(f"people need one reply to every question, which {title} does not have. {advice}")
    names = list(filter(None, (info["model"], info["baseline"])))
    sides = SIDES[: len(names)]
    replies = [
        kept(info["id"], model) | {id: text for id, one in scored.items() if (text := one[f"{side}output"])}
        for model, side in enumerate(sides)
    ]
    for found, side in zip(replies, sides, strict=True):
        # A call that failed has a score by a rule, and no reply.
        failed = (
            id for id in scored.keys() - found.keys() if scored[id][f"{side}score"] == info["failure_score"]
        )
        found |= dict.fromkeys(failed, "") if found else {}
        if missing := scored.keys() - found.keys():
            raise InputError(
                f"{counted(len(missing), 'reply', 'replies')} of {title} cannot be found, such as that to "
                f"{min(missing)!r}. Give this command where the run was made, or run with --send-outputs"
            )
    questions, judging = [], kept_judging(info["id"])
    for question in bank_questions(client, {"name": info["bank"], "version": info["bank_version"]}):
        if (draw := scored.get(question.id)) is not None:
            data = {name: found[question.id] for name, found in zip(REPLIES, replies, strict=False)}
            references = (str(question.data[name]) for name in REFERENCES if name in question.data)
            prompt, reference = _prompt(question), next(references, None)
            if judging is not None and question.id in judging.prompts:
                # People must read what the judge read, or its offset would be partly theirs.
                prompt, reference = judging.prompts[question.id], judging.references.get(question.id)
                data = {name: without_reasoning(reply).strip() for name, reply in data.items()}
            data |= {} if reference is None else {REFERENCE: reference}
            questions.append(Question(question.id, prompt, question.group, draw["share"], data))
    hints = [{id: [draw[f"{side}score"]] for id, draw in scored.items()} for side in sides]
    lower, rubric = says_lower_is_better(info["tags"]), judging.rubric if judging else None
    return Items(names, tuple(questions), Scale(*info["scale"]), ["judge"], hints, {}, lower, rubric)


def _lettered(choices: Sequence[object]) -> str:
    return "\n".join(f"{chr(ord('A') + place)}. {choice}" for place, choice in enumerate(choices))


def _prompt(question: Any) -> str | None:
    """The question's text, with its other data, since a reply may refer to a passage or to choices."""
    others = (
        _lettered(value) if name in ("choices", "options") and isinstance(value, list) else f"{name}: {value}"
        for name, value in question.data.items()
        if name not in REFERENCES and value not in ("", None) and not key(name).startswith(("judge", "score"))
    )
    return "\n\n".join(filter(None, [question.text, "\n".join(others)])) or None
