"""The file that `hansa predict` writes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from hansa_common.arrays import Array
from hansa_common.data.grid import inert
from hansa_common.data.labels import Target
from hansa_common.errors import InputError
from hansa_common.home.files import replacing


def write_predictions(
    path: Path,
    ids: pd.DataFrame,
    predictions: Array,
    target: Target,
    threshold: float | None,
    extra: Mapping[str, Array],
) -> None:
    """A row of NaN predictions is written as empty cells."""
    if threshold is not None and len(target.classes) != 2:
        raise InputError("--threshold needs a label with two classes. Leave it out.")
    columns = {name: inert(cells).to_numpy() for name, cells in ids.items()}
    if target.task == "regression":
        columns["prediction"] = predictions
    else:
        chosen = predictions.argmax(axis=1) if threshold is None else (predictions[:, 1] >= threshold).astype(int)
        spellings = inert(pd.Series(target.classes)).to_numpy()
        columns["prediction"] = np.where(np.isnan(predictions[:, 0]), "", spellings[chosen])
        columns |= {f"p_{name}": values for name, values in zip(target.classes, predictions.T, strict=True)}
    frame = pd.DataFrame(columns | dict(extra))
    with replacing(path) as partial:
        frame.to_csv(partial, index=False, header=list(inert(pd.Series(frame.columns))), float_format="%.9g")
