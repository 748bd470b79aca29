"""The transfer examples: the tables over three seeds, and the digits with a large and a small overlap."""

import tempfile
from pathlib import Path

import numpy as np
import yaml

from common import EXAMPLES, run


def main(out: Path) -> None:
    results = [run(EXAMPLES / "transfer/tables.yaml", out, seed, baselines=False) for seed in range(3)]
    scores = [result["metrics"]["accuracy"] for result in results]
    print("tables:", scores, f"mean {np.mean(scores):.4f}", flush=True)
    digits = EXAMPLES / "transfer/digits.yaml"
    result, job = run(digits, out), yaml.safe_load(digits.read_text())
    print(
        "digits:",
        result["metrics"]["accuracy"],
        {name: m["accuracy"] for name, m in result["baselines"].items()},
        flush=True,
    )
    small = {"split": job["split"] | {"shared_rows": 500}, "train": job["train"] | {"epochs": 60}, "baselines": False}
    print("digits, 500 shared rows:", run(digits, out, **small)["metrics"]["accuracy"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
