"""The endpoint runner and `run-plan` grade alike."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faqserve_client import Question, ScoringError
from faqserve_client._llm.answers import GRADERS, grade, verifier
from faqserve_client.harnesses.endpoint import graders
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
    (
        "choice",
        "A",
        [
            *(
                "The answer is A since it is warm.",
                "Answer - A",
                "Option A is correct.",
                "Answer:\n\n**A.** Oslo",
            ),
            *(
                "B is wrong, as is C.\n\nA",
                "The correct answer is **option A**.",
                r"\[ \text{The answer is } A \]",
            ),
            *("The answer is (A).\n\nQuestion: And next?\nThe answer is (B).", "I would pick (A)."),
            *(
                "A. No?\nB. No.\nC. No.\nSo the answer is A",
                "Answer: A\n\nAnswer B is a trap.",
                "Final Answer: $A$",
            ),
        ],
        [
            "A. Too warm.\nB. Just right.\nSo it is B.",
            "The answer is A or B.",
            "(a) First we add.\n(b) Then we stop",
        ],
    ),
    (
        "choice",
        "I",
        ["The answer is I because it is.", "Answer: (I)"],
        ["Answer: I think it is B", "I do not know"],
    ),
    (
        "exact",
        "Paris",
        [
            *(
                "Answer - Paris",
                "Answer: Paris (France)",
                "Answer: Paris, because it is.",
                '{"answer": "Paris"}',
            ),
            *("Answer: The capital is Paris.", "Answer: Paris. It lies on the Seine.", "**Answer**: *Paris*"),
            *("Answer: Paris\n\nThe answer is well known.", "analysisLyon?assistantfinalParis"),
        ],
        [
            "Answer: Paris, Texas",
            "Answer: Paris or Lyon",
            "Answer: It is not Paris",
            "Answer: Paris (or Lyon)",
        ],
    ),
    ("exact", "true", ["Yes", "Answer: Yes, it is.", "True."], ["No", "Answer: No, it is not true."]),
    (
        "numeric",
        "She has 6 + 36 = <<6+36=42>>42 eggs.\n#### 42",
        [
            *(
                "Answer: She has 42 eggs after 3 weeks.",
                "So she has **42** eggs and 3 hens.",
                "Answer: forty-two",
            ),
            *(
                "Answer: 6 eggs + 36 eggs = 42 eggs",
                "Answer: 42 (6 + 36)",
                "Answer:\n- 42 eggs",
                "Answer: x = 42",
            ),
            *(
                "Answer: 42\n\nThe answer is rounded to 2 places.",
                r"\boxed{\frac{84}{2}}",
                r"\boxed{6 \cdot 7}",
            ),
            *("Answer: 42\n\nWithout the hen the answer would be 40.", "Answer: 40\nWait, the answer is 42."),
            *("Answer: Add 6 and 36 first.\nThat makes 42.", "Answer: 042", "Answer: €42", "Answer: 42kg"),
            *("It took 42 minutes in all 3 rounds.", "Answer: approximately 42.0", "Answer: 42 km/h", "42"),
            *("The total is 42.\n\nI hope that helps!", "**Final Answer**\n\\[\n42\n\\]", "Answer: **$42**."),
        ],
        [
            *(
                "Answer: 42x",
                r"\boxed{42!}",
                r"\boxed{42 - n}",
                "Answer: 42/5",
                r"\boxed{(42, 1)}",
                "Answer: 6",
            ),
            *(
                r"\boxed{42} or \boxed{43}",
                "Answer: 42 hours and 30 minutes",
                r"\boxed{42^2}",
                r"\boxed{40(2)}",
            ),
            *(r"\boxed{\log_2 42}", r"\boxed{42i}", r"\boxed{x > 42}", r"\boxed{\pm 42}", "Answer: 42 + y"),
        ],
    ),
    (
        "numeric",
        "18",
        ["Answer: 18 N", r"\boxed{\textbf{(C) }18}", "Answer: 18!", "Answer: 20 minus 2"],
        [
            "Answer: 18 root 2",
            "Answer: negative 18",
            "Answer: 18 and a half",
            "Answer: less than 18",
            "Answer: 1 8",
        ],
    ),
    (
        "numeric",
        "18",
        [
            *("Answer: She makes $18 by selling 9 eggs.", "Answer: It takes 18 minutes to fill 3 tanks."),
            *("Answer: The total is 18, not 20.", "Answer: 3 boxes cost $18.", "Answer: 18 ✅"),
            *("Answer: 16 - 7 = 9, and 9 * 2 = 18", "Answer: She has 3 hens and needs to buy 18 eggs."),
            *("Answer: 18 is the sum of 9 and 9", "Answer: **Eighteen** eggs"),
        ],
        [
            *("Answer: 18 boxes cost $90.", "Answer: It is 20, not 18.", "Answer: eighteen hundred"),
            *("Answer: eighteen and a half", "Answer: eighteen point five", "Answer: eighteen or twenty"),
        ],
    ),
    (
        "numeric",
        "2105",
        ["Answer: two thousand one hundred and five", "Answer: twenty-one hundred five"],
        ["two"],
    ),
    ("math", r"12^{\mathrm{th}}\text{ grade}", ["Answer: 12", "Answer: 12th grade"], ["Answer: 11"]),
    ("math", r"(-\infty, 2) \cup (3, \infty)", ["Answer: (-∞, 2) U (3, ∞)"], ["Answer: (-∞, 2] U (3, ∞)"]),
    ("math", "2^{x+1}", ["Answer: 2^(x+1)"], ["Answer: 2^x + 1"]),
    ("exact", "Oslo", ["Answer: Oslo is the capital."], ["Answer: Oslo is the wrong one."]),
    ("exact", "yes", ["Answer: True"], ["Answer: False"]),
    (
        "choice",
        "A",
        [
            *("The answer is A obviously.", "Answer: A while B is not", "The answer is clearly A."),
            *("The answer is most likely A, I think", "I'd go with A.", "The answer is A not B"),
        ],
        ["The answer is: A guess", "The answer is a guess", "The answer is probably not A."],
    ),
    ("math", r"30^\circ, 150^\circ", ["Answer: 150°, 30°"], ["Answer: 30°"]),
    ("math", "2024-01-05", ["Answer: 2024-01-05"], ["Answer: 2024-05-01"]),
    ("numeric", "70000", ["She pays 70 000 in all.", "Answer: 70 thousand", "Answer: 70.000,00"], ["70 001"]),
    ("numeric", "-3", ["Answer: - 3", "Answer: -$3", "It falls to -3°C."], ["Answer - 3", "3"]),
    ("numeric", "0.0000001", ["1e-7", r"\boxed{10^{-7}}"], ["0.0000002", r"\boxed{2 \cdot 5^{-10}}", "0"]),
    ("numeric", "0.25", ["Answer: 25%", "Answer: 1/4 or 0.25", "Answer: ¼"], ["Answer: 25", "Answer: 2.5%"]),
    ("math", r"10\%", ["10", "0.1", "10 percent"], [r"\boxed{0.1\%}", "1000"]),
    ("math", r"5\text{ cm}", ["Answer: 5", "Answer: 5 centimeters"], [r"\boxed{5 \text{ m}}", "Answer: 5 m"]),
    (
        "math",
        r"4\sqrt{2}",
        [
            r"\boxed{4\sqrt(2)}",
            "Answer: 4√2",
            "Answer: 4*sqrt(2) units",
            r"So the side is $\sqrt{32}$.",
            "5.656854",
        ],
        ["4", r"\boxed{4\sqrt{3}}", "5.66"],
    ),
    ("math", r"\left( 3, \frac{\pi}{2} \right)", ["Answer: (3, π/2)"], [r"\boxed{(\frac{\pi}{2}, 3)}", "3"]),
    (
        "math",
        "1, -2",
        [r"\boxed{-2, 1}", "Answer: x = 1 or x = -2", r"\boxed{1} and \boxed{-2}"],
        [r"\boxed{1}"],
    ),
    ("math", "[-2, 7)", [r"\boxed{[-2,7)}", r"\boxed{-2 \le x < 7}"], [r"\boxed{[-2, 7]}"]),
    ("math", "y = 2x + 3", ["Answer: y = 3 + 2x", r"\boxed{2x+3}"], ["Answer: y = 2x"]),
    ("math", "52_8", [r"\boxed{52_{8}}", "52"], [r"\boxed{52_9}", "42"]),
    ("math", r"\frac{1}{3}", [r"\boxed{0.\overline{3}}", r"Answer: 1/3 \approx 0.33"], ["0.33"]),
    ("math", r"\text{Evelyn}", [r"\boxed{Evelyn}", "Answer: Evelyn"], [r"\boxed{\text{Carla}}"]),
    ("math", r"Expand, to get $\boxed{x^2+2x+1}$.", [r"\boxed{(x+1)^2}", "Answer: 1 + 2x + x²"], ["2"]),
]


@pytest.mark.parametrize(("grader", "answer", "right", "wrong"), CASES)
def test_a_reply_is_graded_by_its_answer(grader, answer, right, wrong):
    question = Question("q", "?", data={"answer": answer})
    assert [reply for reply in right + wrong if getattr(graders, grader)(question, reply)] == right
    assert [r for r in right + wrong if grading.BUILT_IN[grader]({"reply": r, "reference": answer})] == right


@pytest.mark.parametrize("answer", [1, "B", "A dog"])
def test_a_choice_may_be_given_by_its_text(answer):
    question = Question("q", "?", data={"answer": answer, "choices": ["A cat", "A dog", "Oslo"]})
    replies = ["a dog", "Answer: A dog", "B", "Answer: The pet is a dog.", "The answer is A dog, I say"]
    replies += ["Answer: A", "Oslo"]
    assert [reply for reply in replies if graders.choice(question, reply)] == replies[:5]


@pytest.mark.parametrize(
    ("grader", "reference", "reply", "verdict"),
    [
        ("choice", "B", "B", True),
        ("choice", "B", "B. Paris is the", True),
        ("numeric", "5", "5\n\nTo see this, we add 2 and", True),
        ("numeric", "5", "Answer: 5\n\nTo see this, we add 2 and", True),
        ("numeric", "5", "Hm, wait.</think>Answer: 5. But note that", True),
        ("numeric", "5", "We begin with the apples, of which there are 5", None),
        ("numeric", "5", r"So \boxed{5}. Wait, let me", None),
        ("contains", "Paris", "It is Paris, which lies", True),
        ("contains", "Paris", "Maybe Paris, or", None),
    ],
)
def test_a_reply_that_ran_out_of_tokens_counts_only_with_a_settled_answer(grader, reference, reply, verdict):
    assert grade(grader, reply, [reference], cut_off=True) is verdict


def test_formulas_are_compared_from_any_thread_and_a_hostile_one_is_wrong(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(verifier, "SECONDS", 0.5)
        assert grade("math", r"\boxed{9^{9^{9^{9}}}}", [r"\sqrt{2}"]) is False
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda n: grade("math", rf"\boxed{{\sqrt{{{n}}}}}", [r"2\sqrt{3}"]), range(8, 16))
    assert list(verdicts) == [n == 12 for n in range(8, 16)]


def test_a_library_that_does_not_load_is_no_wrong_answer(monkeypatch, tmp_path):
    (tmp_path / "math_verify.py").write_text("raise ImportError('Unsupported ANTLR version')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    verifier.stop()
    with pytest.raises(ScoringError, match="Unsupported ANTLR"):
        grade("math", r"\boxed{\sqrt{99}}", [r"3\sqrt{11}"])


def test_plain_numbers_need_no_library(monkeypatch):
    verifier.stop()
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    assert grade("numeric", r"\boxed{\dfrac{5}{2}}", ["2.5"]) and not grade(
        "numeric", r"\boxed{2.5x}", ["2.5"]
    )


PIECES = [
    "Answer:",
    r"\boxed{",
    "}",
    "{",
    "1",
    "0",
    ".",
    ",",
    "/",
    " ",
    "\n",
    "(",
    ")",
    "$",
    "%",
    "^",
    "A",
    "m",
]
PIECES += [
    "=",
    "or",
    "**",
    "-",
    "e9",
    '"answer":',
    '"',
    "\\",
    "####",
    "<think>",
    "</think>",
    "٣",
    "²",
    "million",
]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(*[st.lists(st.sampled_from(PIECES), max_size=12).map("".join)] * 2, st.booleans())
def test_no_reply_or_reference_makes_a_grader_fail(reply, reference, cut_off):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(verifier, "are_equal", str.__eq__)
        assert {grade(name, reply, [reference], cut_off=cut_off) for name in GRADERS} <= {True, False, None}
