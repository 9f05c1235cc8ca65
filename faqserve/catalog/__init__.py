"""The catalogue of public histories: where they are, how to fetch them, and how to read them as banks."""

from faqserve.catalog.pulling import pull
from faqserve.catalog.recipes import Entry, entries

__all__ = ["Entry", "entries", "pull"]
