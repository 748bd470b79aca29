"""Jobs on data that scikit-learn bundles, so that they need no network."""

from pathlib import Path

from hansa_common.errors import InputError, listed

_JOBS = {
    "vertical": """\
# Breast cancer in Wisconsin (Wolberg, Street and Mangasarian, 1995). A clinic has the diagnoses and
# three measures of each sample. An imaging centre and a laboratory have finer ones.
kind: vertical
label: diagnosis
split:
  data: samples.csv
  by: columns
  unmatched: 0.05
  columns:
    coordinator: [mean texture, mean smoothness, mean fractal dimension]
    imaging: [perimeter error, texture error, smoothness error]
    laboratory: [worst symmetry, worst compactness]
""",
    "horizontal": """\
# Breast cancer in Wisconsin (Wolberg, Street and Mangasarian, 1995), at five clinics that see different cases.
kind: horizontal
label: diagnosis
split: {data: samples.csv, by: dirichlet, sites: 5}
""",
}


def write_demo(name: str, folder: Path) -> Path:
    from sklearn import datasets

    if name not in _JOBS:
        raise InputError(f'there is no demo "{name}". There are {listed(_JOBS)}.')
    folder.mkdir(parents=True, exist_ok=True)
    cancer = datasets.load_breast_cancer(as_frame=True)
    cancer.data.assign(diagnosis=cancer.target_names[cancer.target]).to_csv(folder / "samples.csv", index=False)
    (folder / "job.yaml").write_text(_JOBS[name])
    return folder / "job.yaml"
