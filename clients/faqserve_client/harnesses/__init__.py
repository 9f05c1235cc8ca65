"""Runners for lm-eval, Inspect and chat endpoints. A harness is imported only by its own adapter."""

import sys

from faqserve_client import sheets
from faqserve_client.formats import identity, inspect_scores, sniffing
from faqserve_client.harnesses.endpoint import graders, prompts

# Release 0.1.0 had these modules here.
for _moved in (graders, identity, inspect_scores, prompts, sheets, sniffing):
    sys.modules[f"{__name__}.{_moved.__name__.rpartition('.')[2]}"] = _moved
