"""A question's prompt, choices and answer, from the columns that banks usually have."""

import json
from contextlib import suppress
from string import ascii_uppercase
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.models import Json, Question

_INSTRUCTIONS = {
    "choice": 'End your reply with "Answer:" and the letter of the right choice.',
    "numeric": 'End your reply with "Answer:" and the number.',
    "exact": 'End your reply with "Answer:" and the answer alone.',
}


def _column(question: Question, *names: str) -> Any:
    data = {name.casefold(): value for name, value in question.data.items()}
    return next((data[name] for name in names if data.get(name) not in (None, "")), None)


def _listed(value: Any) -> Any:
    """A CSV holds a list as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def answer_of(question: Question) -> Any:
    return _column(question, "answer", "target", "reference", "gold")


def choices_of(question: Question) -> list[str]:
    choices = _listed(_column(question, "choices", "options"))
    if choices is not None and not (isinstance(choices, list) and len(choices) <= len(ascii_uppercase)):
        raise InputError(f"question {question.id!r}: its choices must be a JSON list of at most 26")
    return [str(choice).strip() for choice in choices or ()]


def messages_of(question: Question, grader: str, system: str | None, instruction: str | None) -> list[Json]:
    """A column `messages` or `prompt` goes as it is. A text gets its choices and an instruction."""
    messages = _listed(_column(question, "messages"))
    if messages is None:
        prompt = _column(question, "prompt")
        if prompt is None and question.text is None:
            raise InputError(f"question {question.id!r} has no text: add the bank's --questions file")
        listed = "\n".join(
            f"{a}. {text}" for a, text in zip(ascii_uppercase, choices_of(question), strict=False)
        )
        ending = _INSTRUCTIONS.get(grader) if instruction is None and prompt is None else instruction
        parts = [question.text, listed] if prompt is None else [str(prompt)]
        messages = [{"role": "user", "content": "\n\n".join(filter(None, [*parts, ending]))}]
    elif not (isinstance(messages, list) and all(isinstance(m, dict) and "role" in m for m in messages)):
        raise InputError(f"question {question.id!r}: its messages must be a JSON list of roles and contents")
    return [*([{"role": "system", "content": system}] if system else []), *messages]
