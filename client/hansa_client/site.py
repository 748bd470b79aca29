"""Answers the coordinator's requests, each exactly once. It knows nothing of how they travel."""

import logging
import pkgutil
import sqlite3
import threading

from pydantic import ValidationError

from hansa_client.role import Assignment, Lost, Role
from hansa_client.store import SiteStore
from hansa_common import limits
from hansa_common.errors import HansaError, InputError
from hansa_common.job.job import Job
from hansa_common.job.schema import explain
from hansa_common.listing import Listing
from hansa_common.privacy.gate import Gate, Released, control
from hansa_common.privacy.plans import site_plan
from hansa_common.wire import messages
from hansa_common.wire.frames import Incoming, Outgoing

log = logging.getLogger(__name__)
# By name, so that a site has enrolled, or been refused, before torch has loaded.
_TRAINERS = {"vertical": "hansa_client.vertical:Trainer", "horizontal": "hansa_client.horizontal:Trainer"}
_PREDICTOR = "hansa_client.vertical:Predictor"


class Site:
    def __init__(self, name: str, store: SiteStore, listing: Listing) -> None:
        self.name = name
        self._store = store
        self._listing = listing
        self._current: tuple[Assignment, Role] | None = None
        self._last: Outgoing | None = None
        self._busy = threading.Lock()

    def handle(self, request: Incoming) -> Outgoing:
        with self._busy:  # a new stream may bring a request again while the old one is still working on it
            return self._handle(request)

    def _handle(self, request: Incoming) -> Outgoing:
        run, sequence = request.header.run, request.header.sequence
        if self._last and self._last.header.run == run and sequence <= self._last.header.sequence:
            if sequence == self._last.header.sequence:
                return self._last
            return Outgoing(run, sequence, control(messages.Failure("lost", "the request is out of date.")))
        self._last = None  # it may be as large as a model
        self._last = Outgoing(run, sequence, self._reply(run, request))
        return self._last

    def _reply(self, run: str, request: Incoming) -> Released:
        try:
            return self._dispatch(run, request.read())
        except Lost:
            return control(messages.Failure("lost"))
        except HansaError as error:
            failure = messages.Failure("input" if isinstance(error, InputError) else "error", str(error))
        except (OSError, sqlite3.OperationalError) as error:
            log.error("run %s, site %s: %s", run, self.name, error)
            failure = messages.Failure("error", "its disk failed or is full. Free some space, then resume the run.")
        except Exception as error:
            # The text of an unforeseen error could quote a cell, so it stays in the log.
            log.exception("run %s, site %s: unexpected error", run, self.name)
            failure = messages.Failure("error", f"unexpected {type(error).__name__}. The site's log has the details.")
        log.error("run %s, site %s: %s", run, self.name, failure.message)
        return control(failure)

    def _dispatch(self, run: str, request: messages.Message) -> Released:
        if isinstance(request, messages.Open):
            return control(self._open(run, request))
        if isinstance(request, messages.Close):
            return control(self._close(run, request))
        if self._current is None or self._current[0].folder.run != run:
            raise Lost
        assignment, role = self._current
        return assignment.gate.release(role.answer(request))

    def _open(self, run: str, request: messages.Open) -> messages.Opened:
        self._leave()
        folder = self._store.folder(run)
        # A prediction follows the job that this site stored with its model, whatever the request says.
        model = self._store.folder(request.model).load() if request.model else None
        job = Job.model_validate(model["job"]) if model else self._parse(request.job)
        self._store.open_run(run, request.job, request.model)
        log.info("run %s, site %s: joined a %s", run, self.name, "prediction" if model else f"{job.kind} job")
        gate = Gate(run, site_plan(job), self._store.ledger)
        assignment = Assignment(self.name, job, self._listing, self._store, folder, gate)
        if model:
            self._current = assignment, pkgutil.resolve_name(_PREDICTOR)(assignment, model)
        else:
            self._current = assignment, pkgutil.resolve_name(_TRAINERS[job.kind])(assignment)
        return messages.Opened(folder.checkpoints())

    def _parse(self, text: str) -> Job:
        if len(text) > limits.YAML_BYTES:
            raise InputError(f"the job is longer than the limit of {limits.YAML_BYTES:,} bytes.")
        try:
            job = Job.model_validate_json(text)
        except ValidationError as error:
            raise InputError(f"it cannot read the job: {explain(error)} Is its hansa older?") from error
        if self.name not in job.sites:
            raise InputError("the job does not name this site.")
        return job

    def _close(self, run: str, request: messages.Close) -> messages.Done:
        self._leave()
        self._store.close_run(run, request.status)
        if request.status != "failed":
            self._store.folder(run).clear_checkpoints()
        log.info("run %s, site %s: %s", run, self.name, request.status)
        return messages.Done()

    def _leave(self) -> None:
        current, self._current = self._current, None
        if current:
            current[0].gate.flush()
