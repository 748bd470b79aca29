"""JSON values, with arrays, dataclasses and schemas among them, as one safetensors file."""

import errno
import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hansa_common.arrays import Weights
from hansa_common.errors import InputError
from hansa_common.home.files import replacing
from hansa_common.home.versions import FORMAT, check_format

State = dict[str, Any]
_TENSOR = "$tensor"


class DamagedFile(InputError):
    pass


def save_state(path: Path, state: State) -> None:
    tensors: Weights = {}

    def plain(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", exclude_none=True)
        if not isinstance(value, np.ndarray):
            return vars(value)
        name = str(len(tensors))
        tensors[name] = np.require(value, requirements="C")
        return {_TENSOR: name}

    metadata = {"format": str(FORMAT), "state": json.dumps(state, default=plain)}
    with replacing(path) as partial:
        try:
            save_file(tensors, partial, metadata)
        except SafetensorError as error:
            raise OSError(errno.EIO, str(error), str(path)) from error


def load_state(path: Path) -> State:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            check_format(int(metadata["format"]), path)
            state: State = json.loads(
                metadata["state"],
                object_hook=lambda found: file.get_tensor(found[_TENSOR]) if _TENSOR in found else found,
            )
            return state
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedFile(f"{path.name} is damaged, or is not hansa's. Restore it, or train again.") from error
