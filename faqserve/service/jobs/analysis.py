"""The job behind every batch analysis."""

from collections.abc import Mapping
from typing import Any

from faqserve.analyses.kinds import ANALYSES
from faqserve.progress import Progress, portion
from faqserve.reports.analyses import render_report
from faqserve.service.jobs.work import Output
from faqserve.tables.reading import read_table
from faqserve.tables.sources import Upload


def run(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Run one analysis on an uploaded table, and write its report."""
    kind = options["analysis"]
    analysis = ANALYSES[kind]
    table = read_table(Upload(options["file"], inputs["data"]))
    result = analysis.run(table, analysis.options.parse(options["options"]), portion(progress, 0, 0.95))
    progress(0.95, "writing the report")
    return Output(result.to_dict(), render_report(kind, result))
