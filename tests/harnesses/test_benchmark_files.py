"""A benchmark's own file gives the right score under the endpoint runner, with no flag about it."""

import csv
import io
import json
from pathlib import Path

import pytest

import faqserve
from faqserve_client import ClientError, InputError, ScoringError
from tests.harnesses.chat_mock import chat_mock, completion
from tests.harnesses.conftest import json_lines

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr("tests.harnesses.chat_mock.number_in", lambda body: 0)
    with chat_mock() as running:
        yield running


@pytest.fixture
def run(command, mock):
    """`replies` maps a piece of the prompt to the reply: its text, or its message with a `finish_reason`."""

    def run(file, replies, *flags):
        def answer(body):
            reply = next(own for piece, own in replies.items() if piece in body["messages"][-1]["content"])
            message = dict(reply) if isinstance(reply, dict) else {"content": reply}
            if message.pop("refuse_temperature", None) and "temperature" in body:
                return (
                    400,
                    {},
                    {"error": {"message": "Only the default (1) is supported.", "param": "temperature"}},
                )
            choice = {"finish_reason": message.pop("finish_reason", "stop"), "message": message}
            return 200, {}, completion("") | {"choices": [choice]}

        mock.interfere = answer
        given = ["--questions", file, "--base-url", mock.url, "--model", "p0", "--temperature", 0]
        return json.loads(command("endpoint", *given, "--history", "none", "--json", *flags).stdout)

    return run


def case(name):
    return CASES / name / "questions.jsonl", json.loads((CASES / name / "replies.json").read_text())


@pytest.mark.parametrize(
    ("name", "score", "out_of_tokens"),
    [
        ("question-column-no-id", 1, None),
        ("worked-solution-as-answer", 1, None),
        ("latex-answers-as-text", 1, None),
        ("formula-taken-for-number", 0, None),
        ("right-number-missed", 1, None),
        ("letter-a-before-a-word", 1, None),
        ("gemma-thought-channel", 1, None),
        ("cut-off-thinking-scored", 0.75, 2),
        ("thinking-uses-all-tokens", 0.75, 2),
    ],
)
def test_a_case_has_its_right_score(run, name, score, out_of_tokens):
    report = run(*case(name), "--max-tokens", 50)
    assert (report["result"]["estimate"], report["usage"].get("out_of_tokens")) == (
        pytest.approx(score),
        out_of_tokens,
    )


@pytest.mark.parametrize("rule", [[], ["--failure-score", 0]])
def test_a_refused_temperature_is_no_questions_fault(run, rule):
    with pytest.raises(ClientError, match="change --temperature") as stopped:
        run(*case("temperature-refused"), *rule)
    assert "failure" not in str(stopped.value) and "question '" not in str(stopped.value)


def as_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue().encode()


ASKED = ["Which is #0#?", "Which is #1#?", "Which is #2#?"]
NUMBERS = ["2", "0", "1", "3"]
FORMS = {
    "MMLU, whose index is a choice's text too": [
        {"question": q, "subject": "sums", "choices": NUMBERS, "answer": n} for n, q in enumerate(ASKED)
    ]
    + [{"question": "Which is #0#?", "subject": "sums", "choices": list("wxyz"), "answer": 0}],
    "MMLU without a header": as_csv([q, *NUMBERS, a] for q, a in zip(ASKED, "ABC", strict=True)),
    "a column for each choice": as_csv(
        [["Question", "Option A", "Option B", "Option C", "Correct answer"]]
        + [[q, "x", "y", "z", a] for q, a in zip(ASKED, "abc", strict=True)]
    ),
    "lists as NumPy prints them": as_csv(
        [["question", "options", "answer"]] + [[q, "['x' 'y'\n \"z's\"]", n] for n, q in enumerate(ASKED)]
    ),
    "counted from 1": [{"question": q, "choices": list("xyz"), "answer": n} for n, q in enumerate(ASKED, 1)],
    "ARC": [
        {"id": key, "question": q, "choices": {"text": list("xyz"), "label": list(labels)}, "answerKey": key}
        for q, labels, key in zip(ASKED, ["ABC", "123", "ABC"], "A2C", strict=True)
    ],
    "HellaSwag": [{"ind": n, "ctx": q, "endings": list("xyz"), "label": str(n)} for n, q in enumerate(ASKED)],
    "ARC's own file": [
        {
            "id": key,
            "question": {"stem": q, "choices": [{"text": t, "label": t} for t in labels]},
            "answerKey": key,
        }
        for q, labels, key in zip(ASKED, ["ABC", "123", "ABC"], "A2C", strict=True)
    ],
    "MedMCQA": [{"question": q, "opa": "x", "opb": "y", "opc": "z", "cop": n} for n, q in enumerate(ASKED)],
    "numbered answers": [
        {"question": q, "answer_1": "x", "answer_2": "y", "answer_3": "z", "correct": n}
        for n, q in enumerate(ASKED, 1)
    ],
    "BBH, with its choices in the text": [
        {"input": q, "target": f"({a})"} for q, a in zip(ASKED, "ABC", strict=True)
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_choices_in_the_forms_of_published_benchmarks(run, tmp_path, form):
    content = FORMS[form]
    (file := tmp_path / "quiz").write_bytes(content if isinstance(content, bytes) else json_lines(content))
    result = run(file, {f"#{n}#": f"Answer: {letter}) surely" for n, letter in enumerate("ABC")})["result"]
    assert result["estimate"] == pytest.approx(1) and result["questions"] >= 3


@pytest.mark.parametrize("wrong", ["Incorrect Answer ", "distractor"])
def test_gpqas_and_sciqs_right_answer_does_not_always_come_first(run, mock, tmp_path, wrong):
    header = ["Question", "Correct Answer", *(f"{wrong}{n}" for n in (1, 2, 3))]
    (file := tmp_path / "gpqa.csv").write_bytes(
        as_csv([header, *([f"Why {n}?", "so", "x", "y", "z"] for n in range(12))])
    )
    assert run(file, {f"{a}. so": f"Answer: {a}" for a in "ABCD"})["result"]["estimate"] == pytest.approx(1)
    assert len({"A. so" in body["messages"][0]["content"] for body in mock.seen}) == 2


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *((name, str) for name in ("passage", "Body", "narrative", "instruction")),
        ("context", lambda text: {"contexts": ["First.", text], "labels": ["#0#", "#1#"]}),
        ("context", lambda text: [["Title", ["First.", text]]]),
    ],
)
def test_a_passage_is_part_of_the_prompt(run, tmp_path, column, cell):
    rows = [{"question": "is it so", column: cell(f"It is #{n}#."), "answer": bool(n)} for n in (0, 1)]
    (file := tmp_path / "boolq.jsonl").write_bytes(json_lines(rows))
    assert run(file, {"#0#": "Answer: No", "#1#": "Answer: Yes"})["result"]["estimate"] == pytest.approx(1)


def test_a_question_is_not_asked_without_its_picture(run, mock, tmp_path):
    rows = [
        {"question": f"What is on #{n}#?", "image": image, "answer": 1}
        for n, image in enumerate(["", "a.png"])
    ]
    (file := tmp_path / "hle.jsonl").write_bytes(json_lines(rows))
    with pytest.raises(InputError, match=r"#1#.*without its 'image'"):
        run(file, {"": "Answer: 1"})
    assert not mock.seen


def test_points_are_compared_as_mathematics(run, tmp_path):
    (file := tmp_path / "q.csv").write_bytes(
        as_csv([["question", "answer"], *([q, "(1,-2,3)"] for q in ASKED)])
    )
    replies = {"#0#": "Answer: (1, -2, 3)", "#1#": "Answer: (1, -2, 3.0)", "#2#": "Answer: (3, -2, 1)"}
    assert run(file, replies)["result"]["estimate"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("column", "references"),
    [
        ("answer", ["543,00", "1.351", "2,5"]),
        ("answer", ["543", "1 351", "2,50 €"]),
        ("answer", ["$543.00", "1,351", "5/2"]),
        ("expected_answer", ["0543", "1351.0", "2.5"]),
        (
            "solution",
            [r"We get $\boxed{543}$.", r"So \boxed{1,\!351} it is.", r"Half of 5 is \boxed{\frac52}."],
        ),
        ("answer", ["543", "1351", "two and a half"]),
    ],
)
def test_references_however_they_are_spelt(run, tmp_path, column, references):
    (file := tmp_path / "sums.csv").write_bytes(
        as_csv([["problem", column], *zip(ASKED, references, strict=True)], ";")
    )
    last = "Answer: Two and a half" if "half" in references[2].split() else "Answer: 2.5"
    report = run(file, {"#0#": "Answer: 543 pens", "#1#": "Answer: 1,351.0", "#2#": last})
    assert report["result"]["estimate"] == pytest.approx(1)


def test_a_spreadsheets_negatives_and_holes_among_numbers(run, tmp_path):
    def saved(*last):
        rows = [[f"What is #{n}#?", answer] for n, answer in enumerate([*[-3] * 8, *last])]
        (file := tmp_path / "sums.csv").write_bytes(as_csv([["question", "answer"], *rows]))
        return file

    assert run(saved("(3)", "3-"), {"": "Answer: -3"})["result"]["estimate"] == pytest.approx(1)
    with pytest.raises(InputError, match="'NaN' stands for a missing one"):
        run(saved("NaN"), {})


@pytest.mark.parametrize(
    ("references", "words"),
    [
        (["18", "1.351", "7"], "may mean 1351 or 1.351"),
        (["18", "1,351", "7"], "may mean 1351 or 1.351"),
        (["18", "#N/A", "7"], "a spreadsheet's error"),
        (["Pat is left with 5 pens."] * 3, "is prose.*give --grader"),
    ],
)
def test_references_that_suit_no_grader_are_refused_before_any_call(run, mock, tmp_path, references, words):
    (file := tmp_path / "sums.csv").write_bytes(
        as_csv([["problem", "answer"], *zip(ASKED, references, strict=True)], ";")
    )
    with pytest.raises(InputError, match=words):
        run(file, {})
    assert not mock.seen


@pytest.mark.parametrize(
    ("reply", "flags", "words", "most"),
    [
        ("I would rather not say.", [], r"(?s)--instruction.*rather not say", 20),
        ({"content": None, "finish_reason": "length"}, [], "raise --max-tokens", 20),
        ("I would rather not say.", ["--budget", 5], "no answer in any of the 5 replies", 5),
    ],
)
def test_a_run_without_any_answer_stops_early_until_it_is_resumed(
    run, mock, tmp_path, reply, flags, words, most
):
    rows = [{"question": f"What is {n} times one?", "answer": n} for n in range(40)]
    (file := tmp_path / "sums.jsonl").write_bytes(json_lines(rows))
    with pytest.raises(ScoringError, match=words) as stopped:
        run(file, {"": reply}, "--concurrency", 1, *flags)
    assert len(mock.seen) == most
    assert run(file, {"": reply}, "--session", stopped.value.session_id)["result"][
        "estimate"
    ] == pytest.approx(0)


def test_questions_without_ids_keep_the_ids_that_banks_have_stored(tmp_path):
    rows = [{"question": text, "answer": 1} for text in (" Why not? ", "Why? " * 500)]
    (file := tmp_path / "q.jsonl").write_bytes(json_lines(rows))
    ids = [question.id for question in faqserve.read_bank(questions=file).questions]
    assert ids == ["Why not?", "Why? " * 12 + "... 9459c0812f8c9532"]


def test_a_file_without_questions_is_told_which_column_it_lacks(tmp_path):
    (file := tmp_path / "q.csv").write_bytes(as_csv([["riddle", "answer"], ["Why not?", 1]]))
    with pytest.raises(faqserve.InputError, match=r"no column 'question'\. There are: 'riddle'"):
        faqserve.read_bank(questions=file)
