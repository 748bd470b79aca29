"""What secure aggregation costs: time for a round of a 1M-parameter model at 10 sites, and accuracy on the digits."""

import tempfile
from pathlib import Path

import numpy as np
import yaml

from common import EXAMPLES, run


def main(out: Path) -> None:
    # Two rows at each site, so that training takes next to no time.
    np.savez(out / "rows.npz", x=np.random.default_rng(0).normal(size=(20, 1000)), y=np.arange(20) % 2)
    job = {"kind": "horizontal", "split": {"data": "rows.npz", "sites": 10}, "model": {"hidden": [1000]}}
    (out / "job.yaml").write_text(yaml.safe_dump(job))
    quick = {
        "test_fraction": 0,
        "baselines": False,
        "score_local_models": False,
        "train": {"rounds": 8, "optimizer": "sgd"},
    }
    plain, secure = (
        np.median([entry["seconds"] for entry in run(out / "job.yaml", out, secure_aggregation=on, **quick)["history"]])
        for on in (False, True)
    )
    print(f"a round: plain {plain:.3f} s, secure {secure:.3f} s, ratio {secure / plain:.1f}", flush=True)
    for on in (True, False):
        result = run(EXAMPLES / "digits/iid.yaml", out, secure_aggregation=on, baselines=False)
        print(f"digits, {'secure' if on else 'plain'}: {result['metrics']['accuracy']}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
