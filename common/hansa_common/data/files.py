"""Data files, in any of the formats."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from hansa_common.data import delimited, excel, images, npz, parquet
from hansa_common.data.grid import column_key, inert
from hansa_common.data.table import Table
from hansa_common.errors import InputError
from hansa_common.job.parties import Reading

_READERS = {
    ".npz": npz.read,
    ".parquet": parquet.read,
    ".pq": parquet.read,
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), excel.read),
}


def read_table(path: Path, reading: Reading, expected: Collection[str] = ()) -> Table:
    """`expected` are names that the header should hold, which tells it from a title above it."""
    if not path.exists():
        raise InputError(f"there is no file {path}. Check the path.")
    reader = _READERS.get(path.suffix.lower(), delimited.read)
    try:
        if path.is_dir() or path.suffix.lower() in images.SUFFIXES:
            return images.read(path, reading, lambda table: read_table(table, reading, expected))
        return reader(path, reading, {column_key(name) for name in expected})
    except PermissionError as error:
        raise InputError(f"{path.name} may not be read by this user. Change its permissions.") from error


def write_table(table: Table, folder: Path, stem: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if table.x is None:
        header = list(inert(table.cells.columns.to_series()))
        table.cells.apply(inert).to_csv(path := folder / f"{stem}.csv", index=False, header=header)
    else:
        columns = {name: cells.to_numpy(str) for name, cells in table.cells.items()}
        np.savez(path := folder / f"{stem}.npz", x=table.x, **columns)
    return path
