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
    job = yaml.safe_load(digits.read_text())
    print("digits:", run(digits, out, baselines=False)["metrics"]["accuracy"], flush=True)
    fixed = job["train"] | {"alignment": 1e-7}
    result = run(digits, out, train=fixed)
    alone = {name: metrics["accuracy"] for name, metrics in result["baselines"].items()}
    print("digits, alignment 1e-7:", result["metrics"]["accuracy"], alone, flush=True)
    small = {"split": job["split"] | {"shared_rows": 500}, "train": fixed | {"epochs": 60}, "baselines": False}
    print("the same, 500 shared rows:", run(digits, out, **small)["metrics"]["accuracy"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
