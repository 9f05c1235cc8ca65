"""Running the plan of a factorial experiment against model endpoints."""

import sys

from faqserve_client import sheets as tables

# The name that this module had in release 0.1.0.
sys.modules[f"{__name__}.tables"] = tables
