"""What `--out` receives."""

from pathlib import Path

from hansa.coordinator import Result
from hansa.summary import summary_page
from hansa_common.home.files import write_file, write_json

FILES = ("result.json", "report.html", "audit.json")


def write_outputs(out: Path, result: Result) -> None:
    write_file(out / "report.html", summary_page(result).encode())
    write_json(out / "result.json", result)


def clear_outputs(out: Path) -> None:
    """So that an earlier run's result is never taken for this one's."""
    out.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        (out / name).unlink(missing_ok=True)
