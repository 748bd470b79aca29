"""A site's home."""

import json
from pathlib import Path
from typing import Any

from hansa_common.errors import InputError
from hansa_common.home.database import Database
from hansa_common.home.run_folder import RunFolder
from hansa_common.privacy import ledger

DATABASE = "site.db"
_SCHEMA = """
CREATE TABLE runs (
    id TEXT PRIMARY KEY, job TEXT NOT NULL, model TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'running', progress INTEGER NOT NULL DEFAULT 0, notes TEXT NOT NULL DEFAULT '{}'
);
"""


class SiteStore:
    def __init__(self, home: Path, *, create: bool = False) -> None:
        if (home / "coordinator.db").exists():
            raise InputError(f"{home} is a coordinator's home. A site needs one of its own.")
        if create:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not (home / DATABASE).exists():
            raise InputError(f"{home} is not a site's home. Check the path.")
        self.home = home
        self.database = Database(home / DATABASE, _SCHEMA + ledger.SCHEMA)
        self.ledger = ledger.Ledger(self.database)

    def folder(self, run: str) -> RunFolder:
        return RunFolder(self.home, run)

    def open_run(self, run: str, job: str, model: str) -> None:
        """A run keeps the job that it began with."""
        if run == model:
            raise InputError("a prediction is a run of its own.")
        opened = self.database.execute(
            "INSERT INTO runs (id, job, model) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET status = 'running' "
            "WHERE job = excluded.job AND model = excluded.model RETURNING id",
            *(run, job, model),
        )
        if not opened:
            raise InputError(f"run {run} began here with another job. Submit the job as a new run.")

    def close_run(self, run: str, status: str) -> None:
        self.database.execute("UPDATE runs SET status = ? WHERE id = ?", status, run)

    def advance(self, run: str, progress: int) -> None:
        self.database.execute(
            "UPDATE runs SET progress = ?, notes = json_set(notes, '$.begun', 1) WHERE id = ?", progress, run
        )

    def trained(self, run: str | None) -> RunFolder:
        """The folder of the given run, or else of the newest that left a model. One that diverged comes last."""
        newest = sorted(self.runs(), key=lambda found: found["status"] != "diverged")[::-1]
        for identifier in [run] if run else [found["id"] for found in newest]:
            if self.folder(identifier).has():
                return self.folder(identifier)
        raise InputError(f"{self.home} holds no model{f' of run {run}' if run else ''}. `hansa status` lists its runs.")

    def note(self, run: str, **notes: object) -> None:
        """What this site's own operator may want to know. It never leaves."""
        self.database.execute("UPDATE runs SET notes = json_patch(notes, ?) WHERE id = ?", json.dumps(notes), run)

    def awaiting_approval(self) -> dict[str, str]:
        """What would leave in each such run."""
        runs = [run for run in self.runs() if run["status"] == "running" and "approved" not in run]
        return {run["id"]: run["to_approve"] for run in runs if "to_approve" in run}

    def notes(self, run: str) -> dict[str, Any]:
        rows = self.database.execute("SELECT notes FROM runs WHERE id = ?", run)
        return dict(json.loads(rows[0]["notes"])) if rows else {}

    def runs(self) -> list[dict[str, Any]]:
        """The training runs, oldest first."""
        rows = self.database.execute("SELECT id, status, progress, notes FROM runs WHERE model = '' ORDER BY rowid")
        return [
            {"id": run, "status": status, "progress": done, **json.loads(notes)} for run, status, done, notes in rows
        ]
