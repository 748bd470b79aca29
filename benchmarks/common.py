"""What the benchmarks share."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(job: Path, out: Path, seed: int = 0, **changes: Any) -> dict[str, Any]:
    """`hansa run` on the job, with some keys changed. Set HANSA_DATASETS to use data that is already here."""
    out.mkdir(parents=True, exist_ok=True)
    if changes:
        changed = yaml.safe_load(job.read_text()) | changes
        (job := out / "changed.yaml").write_text(yaml.safe_dump(changed))
    command = [sys.executable, "-m", "hansa", "run", str(job), "--out", str(out), "--seed", str(seed), "--fresh"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return dict(json.loads((out / "result.json").read_text()))
