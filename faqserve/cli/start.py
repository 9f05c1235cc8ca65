"""The entry point of the `faqserve` command. It imports next to nothing, so that a server can start early."""

import gc
import os
import sys
from itertools import takewhile

from faqserve.cli import run_server


def main() -> None:
    """Start a server ahead if `faqserve run` will need one, and then run the command line."""
    # Importing the libraries makes many objects and no garbage: at the usual 700, collecting slows the start.
    gc.set_threshold(50_000)
    # What follows -- is another program's.
    words = [word.partition("=")[0] for word in takewhile("--".__ne__, sys.argv[1:])]
    has_a_server = "--url" in words or os.environ.get("FAQSERVE_URL")
    # `ask` and `tell` may be meant for a server that is running, and then the process goes unused.
    needs_one = words[:1] in (["run"], ["start"], ["ask"], ["tell"]) and len(words) > 1 + (words[0] == "run")
    if needs_one and "--help" not in words and not has_a_server:
        run_server.start_ahead()
    from faqserve.cli import main as commands

    commands.main()
