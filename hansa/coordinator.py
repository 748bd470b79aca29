"""What commands do with a coordinator's home, beside its server."""

import datetime
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hansa_common.certificates import Invitation
from hansa_common.errors import HansaError, InputError
from hansa_common.job.job import Job
from hansa_server.authority import Authority
from hansa_server.requests import PredictionRequest
from hansa_server.store import DATABASE, UNFINISHED, RunRecord, Store

Result = dict[str, Any]
Watcher = Callable[[RunRecord], None]
_POLL_SECONDS = 0.1
_STARTING_SECONDS = 10


def open_store(home: Path) -> Store:
    """Allows for a server that was started a moment ago, as in a script."""
    deadline = time.monotonic() + _STARTING_SECONDS
    while not any(home.glob("*.db")) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return Store(home)


def invite(store: Store, site: str, life: datetime.timedelta) -> Invitation:
    deadline = time.monotonic() + _STARTING_SECONDS
    while not (address := store.database.setting("address")):
        if time.monotonic() > deadline:
            raise InputError(f"{store.home} has no address for sites to dial. Start `hansa server` first.")
        time.sleep(_POLL_SECONDS)
    return Authority(store).invite(site, address, life)


def submit(store: Store, job: Job) -> str:
    job.check_whole()
    run = store.new_run_id()
    store.submit(run, job.model_dump_json(exclude_defaults=True))
    return run


def wait(store: Store, run: str, watch: Watcher) -> RunRecord:
    """Reads the store and not the server, so a server that restarts is not even noticed."""
    while (record := store.run(run)).status in UNFINISHED:
        watch(record)
        time.sleep(_POLL_SECONDS)
    return record


def result_of(store: Store, run: str) -> Result:
    record, path = store.run(run), store.folder(run).result
    if record.status in UNFINISHED:
        raise InputError(f"run {run} is {record.status}, and has no result yet.")
    if path.exists() and (result := json.loads(path.read_bytes()))["status"] == record.status:
        return dict(result)
    return {
        "run": run,
        "kind": json.loads(record.job)["kind"],
        "status": record.status,
        "error": record.error,
    }


def raise_failure(record: RunRecord) -> None:
    if record.exit_code:
        raise (InputError if record.exit_code == InputError.exit_code else HansaError)(record.error)


def trained_run(store: Store, run: str | None) -> RunRecord:
    """The given run, or else the newest that left a model."""
    if run:
        return store.run(run)
    for record in reversed(store.runs()):
        if record.status not in UNFINISHED and store.folder(record.id).has():
            return record
    raise InputError(f"{store.home} has no finished run to predict with. `hansa status` lists its runs.")


def predict(store: Store, request: PredictionRequest, source: Path, output: Path, watch: Watcher) -> Result:
    """Has the server predict, since that takes the sites."""
    run = store.new_run_id()
    folder = store.folder(run)
    try:
        request.input_in(folder).parent.mkdir(parents=True)
        shutil.copyfile(source, request.input_in(folder))
        store.submit(run, store.run(request.model).job, request.model_dump_json())
        raise_failure(wait(store, run, watch))
        output.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(request.output_in(folder), output)
        return result_of(store, run)
    finally:
        store.end(run, "cancelled")
        shutil.rmtree(folder.path, ignore_errors=True)


def is_home(path: Path) -> bool:
    return (path / DATABASE).exists()
