"""The load benchmark's peer: a FastAPI route that commits one row durably, and does nothing else."""

import argparse
import sqlite3
import threading

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel


class Told(BaseModel):
    scores: dict[str, float]
    ask: int


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database")
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    connection = sqlite3.connect(arguments.database, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("CREATE TABLE IF NOT EXISTS scores (id INTEGER PRIMARY KEY, body TEXT)")
    writing = threading.Lock()
    app = FastAPI()

    @app.post("/tell")
    def tell(told: Told) -> dict[str, int | None]:
        with writing:
            return {"id": connection.execute("INSERT INTO scores (body) VALUES (?)", [str(told)]).lastrowid}

    uvicorn.run(app, port=arguments.port, log_level="warning", timeout_keep_alive=3600)


if __name__ == "__main__":
    main()
