"""Where the real data sets lie. They are not part of the project, and tests that need them skip."""

import os
from pathlib import Path

REAL_DATA = Path(os.environ.get("FAQSERVE_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
