"""Backups that break off, and backups that are damaged."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from faqserve.errors import InputError
from faqserve.store import blobs
from faqserve.store.backup import back_up, restore
from faqserve.store.database import sqlite_url
from faqserve.store.schema import open_database
from tests.servers import environment, run_command, wait_until

RELEASED = Path(__file__).with_name("releases") / "0.1.0.db"


@pytest.fixture
def empty(tmp_path):
    with closing(open_database(sqlite_url(tmp_path / "new.db"))) as database:
        yield database


@pytest.mark.parametrize("kept", [16, 100, 5000, 0.5, -4096, -1000, -1])
def test_a_cut_backup_is_refused_and_nothing_is_restored(tmp_path, empty, kept):
    whole = RELEASED.read_bytes()
    (tmp_path / "cut.db").write_bytes(whole[: len(whole) // 2 if kept == 0.5 else kept])
    with pytest.raises(InputError, match=r"cut\.db: the backup is damaged or cut short"):
        restore(tmp_path / "cut.db", empty)
    assert restore(RELEASED, empty)["sessions"] == 6


def test_a_backup_with_a_hole_gets_a_message_from_the_command(tmp_path):
    whole = RELEASED.read_bytes()
    (tmp_path / "holed.db").write_bytes(whole[:8192] + bytes(40960) + whole[49152:])
    done = run_command("restore", tmp_path / "holed.db", "--data", tmp_path / "new")
    assert done.returncode == 2 and "damaged" in done.stderr and len(done.stderr.splitlines()) == 1


def test_a_database_in_use_is_not_taken_for_a_backup(tmp_path, empty):
    live = shutil.copyfile(RELEASED, tmp_path / "live.db")
    with closing(sqlite3.connect(live, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("UPDATE sessions SET model = 'only in the log'")
        with pytest.raises(InputError, match=r"latest changes are in live\.db-wal"):
            restore(live, empty)


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_killed_backup_leaves_no_folder_for_good(tmp_path, empty, ending):
    source, folder = sqlite_url(tmp_path / "source.db"), tmp_path / "backups"
    folder.mkdir()
    with closing(open_database(source)) as database, database.write() as connection:
        blobs.put(connection, "owner", "large", bytes(200 << 20))
    command = [sys.executable, "-m", "faqserve", "backup", folder / "killed.db", "--database", str(source)]
    with subprocess.Popen(command, env=environment()) as process:
        [draft] = wait_until(lambda: list(folder.glob("*/backup")))
        process.send_signal(signal.SIGSTOP)
        try:
            back_up(empty, folder / "meanwhile.db")
            assert draft.exists(), "a backup that is under way must be left alone"
        finally:
            process.send_signal(getattr(signal, ending))
            process.send_signal(signal.SIGCONT)
    assert process.returncode != 0
    if ending == "SIGKILL":
        back_up(empty, folder / "next.db")
    assert {path.name for path in folder.iterdir()} <= {"meanwhile.db", "next.db"}


@pytest.mark.parametrize(("stop", "number"), [("SIGTERM", ": 15"), ("SIGINT", "")])
def test_a_signal_that_lands_in_a_finaliser_still_stops_a_command(stop, number):
    program = f"""
import signal, time, weakref
from faqserve_client.cli.exits import run_app

def command():
    collected = set()
    reference = weakref.ref(collected, lambda _: signal.raise_signal(signal.{stop}))
    del collected
    for _ in range(2000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
run_app(command)
"""
    done = subprocess.run([sys.executable, "-c", program], env=environment(), capture_output=True, text=True)
    assert done.returncode != 0 and done.stderr.endswith(f"KeyboardInterrupt{number}\n")
