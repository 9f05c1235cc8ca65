"""The worker of `verifier`: reads a pair of formulas from each line, and prints whether they are equal.

It runs as a script, and imports nothing of the client.
"""

import faulthandler
import json
import re
import sys
from contextlib import suppress
from typing import Any

_MOST_BYTES = 2 * 2**30
_DECIMALS = 6


def _repaired(latex: str) -> str:
    """Mends what is misread: \\sqrt(2), \\sqrt 12, 2**3, 0.\\overline{3}, and 2(3), which it adds."""
    for _ in range(3):
        latex = re.sub(r"\\sqrt ?\(((?:[^()]|\([^()]*\))*)\)", r"\\sqrt{\1}", latex)
    latex = re.sub(r"\\sqrt ?(\d+)", r"\\sqrt{\1}", latex.replace("**", "^"))
    latex = re.sub(
        r"(?<![\w^_.])(\d+) ?(?=\([^,]*\))|(?<![\w^_.])(\d+) (?=\d+(?![\d/]))", r"\1\2 \\cdot ", latex
    )

    def repeating(found: re.Match[str]) -> str:
        whole, fixed, period = found.groups()
        above = int(whole + fixed + period) - int(whole + fixed or 0)
        return rf"\frac{{{above}}}{{{'9' * len(period)}{'0' * len(fixed)}}}"

    return re.sub(r"(\d*)\.(\d*)\\overline\{(\d+)\}", repeating, latex)


def _parsed(latex: str) -> Any:
    from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse

    # Units are gone already, and the library would take the m of 3m for one.
    tidying = LatexNormalizationConfig(units=False, malformed_operators=True, nits=True, boxed="last")
    config = [LatexExtractionConfig(boxed_match_priority=0, normalization_config=tidying)]
    return parse(rf"\boxed{{{_repaired(latex)}}}", config, extraction_mode="first_match", parsing_timeout=0)


def _are_equal(reference: str, answer: str) -> bool:
    from math_verify import verify

    right, given = _parsed(reference), _parsed(answer)
    # The library rounds to a number of decimals, at which all small numbers are equal.
    zeros = max(map(len, re.findall(r"(?<![1-9])\.(0*)[1-9]", f"{reference} {answer}")), default=0)
    if not verify(right, given, _DECIMALS + zeros, allow_set_relation_comp=True, timeout_seconds=None):
        return False
    with suppress(TypeError, AttributeError):
        one, other = (complex(parsed[0].doit().evalf(30, chop=False)) for parsed in (right, given))
        return not abs(one - other) > 1e-5 * abs(one) or (one == 0 and abs(other) < 1e-100)
    return True


def serve() -> None:
    """Print `ready`, and then a verdict for each line of standard input."""
    verdicts, sys.stdout = sys.stdout, sys.stderr
    try:
        _are_equal("1", "1")
    except Exception as error:
        print(repr(error), file=verdicts, flush=True)
        return
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    print("ready", file=verdicts, flush=True)
    for line in sys.stdin:
        reference, answer, seconds = json.loads(line)
        # Its thread needs no lock, so it ends even a computation in C. The exit code is 1.
        faulthandler.dump_traceback_later(seconds, exit=True)
        equal = False
        with suppress(Exception):
            equal = _are_equal(reference, answer)
        faulthandler.cancel_dump_traceback_later()
        print(equal, file=verdicts, flush=True)


if __name__ == "__main__":
    serve()
