"""`faqserve serve`, with its jobs and readers on threads. That spares a test a second for each of them."""

import subprocess
import sys
from pathlib import Path

from tests.servers import Server, environment


class QuickServer(Server):
    def start(self, wait=True):
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", __name__, "serve", *self._options]
            root = Path(__file__).parents[2]
            self.process = subprocess.Popen(command, cwd=root, stdout=log, stderr=log, env=environment())
        self.wait_until_ready()
        return self


if __name__ == "__main__":
    from faqserve.cli.main import main
    from faqserve.service import server
    from tests.server.samples import InlineExecutor

    server.ProcessExecutor = InlineExecutor
    main()
