"""Records what a release's user docs promise: `python -m tests.released.record`.

Run it once for each release. Whatever those docs do not show is left out, and may change freely.
"""

import json
import re
from importlib.metadata import version
from pathlib import Path

from tests.docs.pages import ROOT, examples_of, tokens_of
from tests.released import surface

FOR_CONTRIBUTORS = ("architecture.md", "contributing.md")
RETURNED = ("Result", "Choice", "SuiteResult", "Flips", "Question")
"""The docs show the members of these objects, but do not always name their classes."""


def user_pages(root):
    pages = [root / "README.md", *root.glob("*/README.md"), *(root / "docs").rglob("*.md")]
    return sorted(str(page.relative_to(root)) for page in pages if page.name not in FOR_CONTRIBUTORS)


def shown_code(root):
    """Every code span and fenced block of the user docs, and the example programs."""
    tokens = [token for page in user_pages(root) for token in tokens_of(page, root)]
    spans = [child for token in tokens for child in token.children or () if child.type == "code_inline"]
    blocks = [token for token in tokens if token.type == "fence"]
    programs = [path.read_text() for path in sorted((root / "examples").rglob("*.py"))]
    return "\n".join([*(f"`{span.content}`" for span in spans), *(one.content for one in blocks), *programs])


def documented(offered, code):
    """The part of a release's surface that this code from its docs shows."""

    def shows(pattern):
        return re.search(pattern, code) is not None

    def shows_name(name):
        return shows(rf"[`.]{name}[`(]|\.{name}\b|\b{name}\(|import .*\b{name}\b")

    def shown_arguments(arguments):
        """A documented call passes the required arguments, and the optional ones that the docs name."""
        found = {}
        for name, one in arguments.items():
            if one["required"] and one["kind"] != "VAR_KEYWORD":
                found[name] = one
            elif shows(rf"`{name}`|\b{name}="):
                in_place = list(arguments).index(name) == len(found)
                found[name] = one if in_place else one | {"kind": "KEYWORD_ONLY"}
        return found

    names = {}
    for path, entry in offered["names"].items():
        module, name = path.split(":")
        if shows_name(name) or name in RETURNED:
            prefix = r"faqserve\." if module == "faqserve" else r"(?<![\w.])"
            is_called = "members" not in entry or shows(rf"{prefix}{name}\(")
            arguments = entry["arguments"] if is_called else None
            members = {
                member: described and shown_arguments(described)
                for member, described in entry.get("members", {}).items()
                if shows_name(member)
            }
            names[path] = {"arguments": arguments and shown_arguments(arguments), "members": members}
    flags = {
        command: entry
        | {part: [one for one in entry[part] if shows(rf"{one}(?![\w-])")] for part in ("flags", "variables")}
        for command, entry in offered["flags"].items()
        if shows(rf"[` ]{command.split()[-1]}(?![\w-])")
    }
    # The docs leave a route's fields to /openapi.json, so all of those are promised.
    routes = {
        route: entry
        for route, entry in offered["routes"].items()
        if shows(re.escape(re.findall(r"/[\w.-]+", route)[-1]) + r"\b")
    }
    return {"names": names, "flags": flags, "routes": routes}


def examples(root):
    """Each page's runnable blocks. Of the output that a page shows, only the exit codes are promised."""
    return {
        page: [
            {"place": block.place, "language": block.language, "text": block.text}
            | {"exit_codes": re.findall(r"exit code \d", block.output or "")}
            for block in blocks
        ]
        for page in user_pages(root)
        if (blocks := examples_of(page, root))
    }


def main():
    folder = Path(__file__).with_name(version("faqserve"))
    folder.mkdir()
    offered = {"names": surface.names(), "flags": surface.flags(), "routes": surface.routes()}
    (folder / "surface.json").write_text(json.dumps(documented(offered, shown_code(ROOT))) + "\n")
    (folder / "examples.json").write_text(json.dumps(examples(ROOT), indent=1) + "\n")


if __name__ == "__main__":
    main()
