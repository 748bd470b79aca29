"""No noise, the tutorials' two forms of noise, and true guarantees, on the bank case.

Usage: python examples/bank/compare_privacy.py OUT
"""

import json
import subprocess
import sys
from pathlib import Path

import yaml

HERE = Path(__file__).parent
LOCAL = {"privacy": {"epsilon": 0.5, "per_release": True, "sampled_sensitivity": 400}}
FORMS = {
    "no noise": ("tutorial.yaml", {}),
    "local": ("tutorial.yaml", LOCAL),
    "everywhere": ("tutorial.yaml", LOCAL | {"gradient_privacy": {"epsilon": 0.1, "clip": 1}}),
    "epsilon 4": ("private.yaml", {}),
    "epsilon 8, labels 1": ("private.yaml", {"privacy": {"epsilon": 8}, "label_privacy": {"epsilon": 1}}),
}


def spent(entry: dict) -> str:
    epsilon = "none" if entry["epsilon"] is None else f"{entry['epsilon']:.1f}"
    return f"{epsilon}, {'guaranteed' if entry['guarantee'] else 'no guarantee'}"


def main(out: Path) -> None:
    print("| form | AUC | macro F1 | the partner's epsilon | the labels' epsilon |\n|---|---|---|---|---|")
    for name, (file, keys) in FORMS.items():
        (folder := out / name).mkdir(parents=True, exist_ok=True)
        job = yaml.safe_load((HERE / file).read_text()) | keys | {"baselines": False}
        (folder / "job.yaml").write_text(yaml.safe_dump(job))
        subprocess.run(
            [sys.executable, "-m", "hansa", "run", folder / "job.yaml", "--out", folder], stdout=sys.stderr, check=True
        )
        result = json.loads((folder / "result.json").read_text())
        scores = [f"{result['metrics'][key]:.3f}" for key in ("auc", "f1_macro")]
        print(
            "",
            name,
            *scores,
            *(spent(result["privacy"][party]) for party in ("partner", "coordinator")),
            "",
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
