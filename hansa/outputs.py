"""What `--out` receives."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hansa.coordinator import Result
from hansa_common.errors import InputError
from hansa_common.home.files import write_file, write_json
from hansa_common.home.versions import FORMAT, check_format

FILES = ("result.json", "report.html", "audit.json")


def write_outputs(out: Path, result: Result, audit: dict[str, Any] | None = None) -> None:
    write_json(out / "result.json", result)
    if audit:
        write_json(out / "audit.json", {"format": FORMAT, "sites": audit})
    from hansa.report.page import report_page  # loads matplotlib

    write_file(out / "report.html", report_page(result, audit).encode())


def clear_outputs(out: Path) -> None:
    """So that an earlier run's result is never taken for this one's."""
    out.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        (out / name).unlink(missing_ok=True)


def read_result(place: Path) -> Result:
    path = place if place.is_file() else place / "result.json"
    try:
        result = dict(json.loads(path.read_bytes()))
        check_format(result["format"], path)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{place} holds no result of a run. Give the --out of `hansa run` or `submit`.") from error
    return result


def named_results(places: Sequence[Path]) -> dict[str, Result]:
    """By their folders' names, or by their paths where those are alike."""
    names = [(place.parent if place.is_file() else place).resolve().name for place in places]
    names = names if len(set(names)) == len(names) else [str(place) for place in places]
    return dict(zip(names, map(read_result, places), strict=True))


def comparable(results: dict[str, Result]) -> dict[str, Result]:
    for name, result in results.items():
        if "metrics" not in result:
            raise InputError(f"{name} has no scores: its run is {result['status']}. Leave it out.")
    if len({(result["task"], len(result["classes"]) > 2) for result in results.values()}) > 1:
        raise InputError("these runs predict different kinds of label, so their scores cannot be compared.")
    return results
