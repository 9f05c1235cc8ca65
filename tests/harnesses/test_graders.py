"""The endpoint runner and `run-plan` grade alike."""

import pytest

from faqserve_client import Question
from faqserve_client.harnesses.endpoint import adapter, graders
from faqserve_client.plans import grading

THINKING = [
    "<think>{0}? no</think>Lyon",
    "<think>The answer is {0}",
    "{0}? no</think>Lyon",
    "[THINK]Answer: {0}",
    "<seed:think>Answer: {0}",
    "<|begin_of_thought|>Answer: {0}",
]
CASES = [
    (
        "exact",
        "New York",
        [
            *("new  york.", "Hm. Answer: **New York**", "<think>hm</think>New York", r"$\boxed{New York}$"),
            *(
                r"\boxed{\text{New York}}",
                r"So \[ \boxed{\mathrm{New\ York}} \] it is.",
                "**Answer:** New York",
            ),
            *(
                "#### Step 1\nLook.\n### Final Answer\nNew York",
                "<answer>New York</answer>",
                "Far.\n#### New York",
            ),
            "Answer: New York\n\nIt is the largest.",
        ],
        [
            "York",
            "not New York",
            "#### New York\nIt is not that one.",
            "Answer:",
            *(t.format("New York") for t in THINKING),
        ],
    ),
    (
        "contains",
        "Paris",
        ["It is Paris.", "<think>Lyon?</think>So Paris"],
        ["Parisian", *(t.format("Paris") for t in THINKING)],
    ),
    ("contains", "5", ["It is 5.", "5, I think"], ["3.5", "5.5", "15"]),
    (
        "numeric",
        "70,000",
        [
            *(
                r"70,\!000",
                r"70\,000",
                "70\u202f000",
                "70\u00a0000",
                r"\boxed{\$70{,}000}",
                "Answer: 70 000 euros",
            ),
            *(
                "#### Step 1\n7 of them.\n#### Step 2\nSo 70000.",
                "#### 2. Add up\nThat gives 70,000",
                "Add.\n#### 70000",
            ),
            *("#### Step 2: it is 70000", r"\boxed{7 \times 10^{4}}", "#### 70000\nNext question: 3 pears"),
        ],
        [
            "70",
            r"\boxed{70000\pi}",
            "Answer: 70000 or 80000",
            "The answer is not 70000",
            *(t.format(70000) for t in THINKING),
        ],
    ),
    (
        "numeric",
        "1,250",
        ["5 * 250 = 1250.", "Answer: $1,250 for 5", r"\boxed{1250.0}"],
        ["1251", "-1250", "1250 or 3", "none"],
    ),
    (
        "numeric",
        "-0.5",
        ["−1/2", r"Answer: \frac{-1}{2}", r"$-\dfrac12$", "Answer: 1 - 1.5 = -.5"],
        ["0.5", "1/0"],
    ),
    (
        "numeric",
        "2",
        [r"\boxed{2^\circ}", r"Answer: \(2\)"],
        [r"\boxed{2\sqrt{3}}", r"\boxed{\sqrt{2}}", "Answer: 2^5"],
    ),
    ("numeric", "1000000000", ["1e9"], ["1000000001"]),
    (
        "choice",
        "B",
        [
            *("B", "(b)", "B. Paris", "Not A. The answer is **B**.", "<think>A</think>B", "It is (B)"),
            *(r"Answer: \(B\)", r"\boxed{\textbf{B}}", r"$\boxed{\text{(B) } 4}$", "Answer: B and I am sure"),
        ],
        [
            "A",
            "Because",
            "(A) or (B)",
            "Answer: B or C",
            "Answer: (B) and (C)",
            *(t.format("B") for t in THINKING),
        ],
    ),
    (
        "exact",
        "São Paulo",
        [
            *("Sa\u0303o Paulo", "__São Paulo__", "Answer: <b>São Paulo</b>", "Answer: (São Paulo)"),
            *("São Paulo!<|im_end|>", "Answer: São Paulo\nThis answer is correct."),
            "<|begin_of_thought|>Rio<|end_of_thought|><|begin_of_box|>São Paulo<|end_of_box|>",
        ],
        ["Sao"],
    ),
    ("exact", "5", ["5"], ["5!"]),
    ("exact", "(0, 1)", ["Answer: (0, 1)"], ["Answer: [0, 1]"]),
    ("contains", "北京", ["首都是北京。"], ["南京"]),
    ("contains", "3", ["row-3", "(3)"], ["-3", "1/3", "3/4"]),
    ("numeric", "1.5", [r"\boxed{1\frac{1}{2}}", "Answer: 1 1/2"], [r"\boxed{\frac{1.5}{x}}"]),
    ("numeric", "5.5", ["11/2"], [r"\boxed{1\frac{1}{2}}"]),
    (
        "numeric",
        "7000",
        [r"7\thinspace000", "Answer: 7000, since 2+2=4", "#### 1)\nAdd.\n#### 2)\nSo 7000", "答案是7000"],
        ["Answer: 7000-8000", "Answer: 7000 to 8000", "Answer: –7000", "Answer: 7000 + 1", "Answer: 7000,5"],
    ),
    (
        "choice",
        "C",
        [
            "The correct option is C.",
            '{"answer": "C"}',
            "答案：Ｃ",
            "Answer: c) Oslo",
            "Answer: C, A is wrong",
        ],
        ["Answer: C/D", "Answer: C, D", "It is not (C)"],
    ),
    ("choice", "A", ["A)", "Answer: A"], ["A guess would be Oslo", "Answer: A city"]),
]


@pytest.mark.parametrize(("grader", "answer", "right", "wrong"), CASES)
def test_a_reply_is_graded_by_its_answer(grader, answer, right, wrong):
    question = Question("q", "?", data={"answer": answer})
    assert [reply for reply in right + wrong if graders.BUILT_IN[grader](question, reply)] == right
    assert [r for r in right + wrong if grading.BUILT_IN[grader]({"reply": r, "reference": answer})] == right


@pytest.mark.parametrize("answer", [1, "B", "A dog"])
def test_a_choice_may_be_given_by_its_text(answer):
    question = Question("q", "?", data={"answer": answer, "choices": ["A cat", "A dog", "Oslo"]})
    replies = ["a dog", "Answer: A dog", "B", "Answer: A", "Oslo"]
    assert [reply for reply in replies if graders.choice(question, reply)] == replies[:3]


@pytest.mark.parametrize(
    ("golds", "given", "warned"),
    [
        ([*range(30), "#N/A"], None, True),
        ([*range(30), "#N/A"], "exact", False),
        ([1, 2, "red", "blue"], None, False),
        (["red"], None, False),
    ],
)
def test_one_dirty_answer_does_not_change_the_grader_in_silence(capsys, golds, given, warned):
    questions = [Question(f"q{n}", data={"answer": gold}) for n, gold in enumerate(golds)]
    assert adapter.grading(given, questions)[0] == "exact"
    said = capsys.readouterr().err
    assert ("warning" in said, "question 'q30' has '#N/A'" in said) == (warned, warned)
