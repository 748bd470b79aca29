"""Large models, many rows and many sites. Name cases to run only those."""

import sys
import tempfile
from pathlib import Path

from common import EXAMPLES, idle_horizontal, made_up_vertical, run


def model(folder: Path) -> None:
    """One tensor of 2.2 GB, trained for a round."""
    job = idle_horizontal(folder, 1, [{"linear": 110_000}, {"linear": 1}], 1)
    show("550M parameters", run(job, folder / "out", train={"rounds": 1, "optimizer": "sgd"}))


def rows(folder: Path) -> None:
    for count in (100_000, 1_000_000):
        job = made_up_vertical(folder, count, 50, sites=1, own=50)
        show(f"{count:,} rows", run(job, folder / "out", train={"epochs": 3}))


def writers(folder: Path) -> None:
    show("539 writers", run(EXAMPLES / "digits/writers.yaml", folder / "out"))


def sites(folder: Path) -> None:
    job = idle_horizontal(folder, 1000, [{"linear": 1}], 2)
    show("1,000 sites", run(job, folder / "out", train={"rounds": 2}))


def show(name: str, result: dict) -> None:
    assert result["status"] == "finished"
    phases = ", ".join(f"{phase} {seconds:.1f}" for phase, seconds in result["phases"].items())
    print(
        f"{name}: {result['wall']:.0f} s ({phases}); {len(result['history'][-1]['sites'])} sites in the last step; "
        f"peak GB {result['total_peak'] / 1e9:.2f} in all, {result['coordinator_peak'] / 1e9:.2f} at the coordinator; "
        f"accuracy {result['metrics']['accuracy']}",
        flush=True,
    )


if __name__ == "__main__":
    for case in (model, rows, writers, sites):
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                case(Path(scratch))
