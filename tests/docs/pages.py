"""The manual's pages, and the fenced blocks in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "clients/README.md",
    "history/README.md",
    *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md")),
]
CODE = ("sh", "python")


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str
    excuse: str | None
    """The reason in a `<!-- not run: … -->` just before it."""
    output: str | None
    """A `text` block just after it, which shows what it prints."""


def tokens_of(page, root=ROOT):
    return MarkdownIt("commonmark").enable("table").parse((root / page).read_text(encoding="utf-8"))


def blocks_of(page, root=ROOT) -> list[Block]:
    tokens, blocks = tokens_of(page, root), []
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        if token.type == "fence":
            marked = before and re.fullmatch(r"<!-- not run: (\w.+) -->\s*", before.content)
            output = after.content if after and after.info == "text" else None
            place = f"{page}:{token.map[0] + 1}"
            blocks.append(Block(place, token.info, token.content, marked[1] if marked else None, output))
    return blocks


def examples_of(page, root=ROOT) -> list[Block]:
    return [block for block in blocks_of(page, root) if block.language in CODE and not block.excuse]
