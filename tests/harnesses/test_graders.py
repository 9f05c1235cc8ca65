"""The endpoint runner and `run-plan` grade alike."""

import pytest

from faqserve_client import Question
from faqserve_client.harnesses import graders
from faqserve_client.plans import grading

THINKING = [
    "<think>{0}? no</think>Lyon",
    "<think>The answer is {0}",
    "{0}? no</think>Lyon",
    "[THINK]Answer: {0}",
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
