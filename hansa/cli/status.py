"""`hansa status` for people."""

from typing import Any

from hansa.terminal import console, table
from hansa_common.errors import listed


def print_status(status: dict[str, Any]) -> None:
    out = console()
    out.print(f"{'Running' if status['running'] else 'Not running'}. The coordinator's address is {status['address']}.")
    out.print(table(["site", "state"], [[site["name"], _state(site)] for site in status["sites"]]))
    runs = [[run["id"], run["status"], run["progress"], _detail(run)] for run in status["runs"]]
    out.print(table(["run", "status", "epochs or rounds", ""], runs))


def _state(site: dict[str, Any]) -> str:
    return "revoked" if site.get("revoked") else "connected" if site["connected"] else "not connected"


def _detail(run: dict[str, Any]) -> str:
    if run.get("waiting_for"):
        return f"waiting for {listed(run['waiting_for'])}"
    if run["status"].startswith("dry run"):
        return str(run.get("error") or " ".join(run.get("notices", [])))
    if "matched" in run:
        return f"{run['matched']:,} of {run['rows']:,} rows matched ({run['matched'] / max(run['rows'], 1):.1%})"
    return run.get("error") or run.get("phase") or ""
