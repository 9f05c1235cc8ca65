"""The messages that ask a question."""

from string import ascii_uppercase

from faqserve_client.errors import InputError
from faqserve_client.harnesses.endpoint.columns import (
    choices_of,
    column,
    listed,
    media_of,
    passage_of,
    text_of,
)
from faqserve_client.types import Json, Question

_INSTRUCTIONS = {
    "choice": 'End your reply with "Answer:" and the letter of the right choice.',
    "numeric": 'End your reply with "Answer:" and the number.',
    **dict.fromkeys(("exact", "math", "auto"), 'End your reply with "Answer:" and the answer alone.'),
}


def messages_of(question: Question, grader: str, system: str | None, instruction: str | None) -> list[Json]:
    """Return the chat messages that ask a question.

    A column `messages` or `prompt` is sent as it is. A plain text gets its passage, its choices and an
    instruction.
    """
    messages = listed(column(question, "messages"))
    if messages is None:
        prompt = column(question, "prompt")
        if prompt is None and question.text is None:
            raise InputError(
                f"question {question.id!r} has no text: the bank's --questions file needs a column `text`"
            )
        if prompt is None and (media := media_of(question)):
            raise InputError(
                f"question {question.id!r} would be asked without its {media!r}: send that in a column "
                "`messages`, or delete the column to ask the text alone"
            )
        choices = choices_of(question).texts
        lettered = "\n".join(f"{a}. {text}" for a, text in zip(ascii_uppercase, choices, strict=False))
        grader = "choice" if grader == "auto" and choices else grader
        ending = _INSTRUCTIONS.get(grader) if instruction is None and prompt is None else instruction
        parts = [passage_of(question), text_of(question), lettered] if prompt is None else [str(prompt)]
        messages = [{"role": "user", "content": "\n\n".join(filter(None, [*parts, ending]))}]
    elif not (isinstance(messages, list) and all(isinstance(m, dict) and "role" in m for m in messages)):
        raise InputError(f"question {question.id!r}: its messages must be a JSON list of roles and contents")
    return [*([{"role": "system", "content": system}] if system else []), *messages]
