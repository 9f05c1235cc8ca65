"""A view as a JUnit report, which CI servers show as passed and failed tests."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from faqserve_client._views.formatting import printable, printable_lines
from faqserve_client._views.model import ResultView, plain
from faqserve_client._views.terminal import as_text

_ELEMENTS = {"fail": "failure", "undecided": "failure", "incomplete": "error"}


def as_junit(view: ResultView, tasks: Mapping[str, ResultView]) -> bytes:
    """Render a run as one test or, if its `tasks` have verdicts of their own, as a test for each.

    The report has a failure or an error exactly if the command's exit code is not 0.
    """
    cases = dict(tasks)
    if not tasks or view.outcome == "incomplete":
        cases["gate" if view.outcome else "run"] = view
    suite = Element("testsuite", name=printable(plain(view.title)), tests=str(len(cases)))
    for name, one in cases.items():
        case = SubElement(suite, "testcase", classname="faqserve", name=printable(name))
        # Once another task has failed, one without a verdict may merely have been cut short.
        is_cut_short = one.outcome == "undecided" and view.outcome != "undecided"
        if kind := "skipped" if is_cut_short else _ELEMENTS.get(one.outcome or ""):
            message = printable(plain(f"{one.headline} {one.detail}"))
            SubElement(
                case, kind, {"message": message} | ({} if is_cut_short else {"type": str(one.outcome)})
            )
        SubElement(case, "system-out").text = "\n".join(printable_lines(as_text(one)))
    for total, kind in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{kind}"))))
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    found: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return found + b"\n"
