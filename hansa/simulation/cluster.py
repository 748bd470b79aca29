"""Starts a simulation's processes, replaces any that is killed, and ends them all."""

import datetime
import os
import subprocess
import sys
import time
from pathlib import Path
from types import TracebackType

from hansa.simulation.worker import Orders, Tenant
from hansa.simulation.workspace import Workspace
from hansa_common.errors import HansaError, listed
from hansa_common.job.parties import COORDINATOR
from hansa_server.authority import Authority
from hansa_server.store import Store

_RESTARTS = 3


class Child:
    def __init__(self, orders: Orders, log: Path) -> None:
        self.orders, self._log, self._restarts = orders, log, 0
        self._start()

    def check(self) -> None:
        status = self._process.poll()
        if status is None:
            return
        if status > 0 or self._restarts == _RESTARTS:
            last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            cause = last if status > 0 else f"signal {-status} ended it {_RESTARTS + 1} times; is memory short?"
            raise HansaError(f"{listed(self.orders.parties)}: the process ended: {cause} See {self._log}.")
        self._restarts += 1
        self.stop()
        self._start()

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _start(self) -> None:
        with self._log.open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches only the parent.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hansa.simulation.worker", self._log.stem],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        assert self._process.stdin
        self._process.stdin.write(self.orders.model_dump_json().encode() + b"\n")
        self._process.stdin.flush()


class Cluster:
    def __init__(self, workspace: Workspace, store: Store) -> None:
        self._workspace, self._store = workspace, store
        self._manifest, self._files = workspace.manifest(), workspace.files()
        self._children: list[Child] = []

    def __enter__(self) -> "Cluster":
        try:
            self._start_sites(self._start_coordinator())
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._stop()

    def check(self) -> None:
        for child in self._children:
            child.check()

    def _start_coordinator(self) -> str:
        self._store.database.set("address", None)
        child = self._start(COORDINATOR, {COORDINATOR: self._tenant(COORDINATOR)}, "127.0.0.1:0")
        while not (address := self._store.database.setting("address")):
            child.check()
            time.sleep(0.02)
        child.orders.address = address  # a replacement must take the same port
        return str(address)

    def _start_sites(self, address: str) -> None:
        authority = Authority(self._store)
        tenants = {site: self._tenant(site) for site in sorted(self._files) if site != COORDINATOR}
        enrolled = authority.standing()
        for site, tenant in tenants.items():
            if not (tenant.home / "keys" / "site.pem").exists():
                if site in enrolled:  # its enrolment was cut short
                    authority.revoke(site)
                tenant.invitation = authority.invite(site, address, datetime.timedelta(hours=1))
        workers = min(len(tenants), os.cpu_count() or 1)
        for number in range(workers):
            self._start(f"sites-{number + 1}", dict(list(tenants.items())[number::workers]), address)

    def _tenant(self, party: str) -> Tenant:
        sources = self._workspace.path.glob("inputs/source-*.safetensors") if party == COORDINATOR else []
        own = [self._files[party]] if party in self._files else []
        return Tenant(home=self._workspace.home(party), files=[*own, *sources])

    def _start(self, name: str, parties: dict[str, Tenant], address: str) -> Child:
        self._workspace.logs.mkdir(exist_ok=True)
        orders = Orders(parties=parties, address=address, code=self._manifest.code, factories=self._manifest.factories)
        self._children.append(Child(orders, self._workspace.logs / f"{name}.log"))
        return self._children[-1]

    def _stop(self) -> None:
        for child in reversed(self._children):
            child.stop()
