"""One run's files at one party: its checkpoints, and this party's part of the model."""

import logging
import re
import shutil
from pathlib import Path

from safetensors import SafetensorError, safe_open

from hansa_common.errors import InputError
from hansa_common.home.state_file import State, load_state, save_state

log = logging.getLogger(__name__)
# One party may be a checkpoint ahead of the others, and the newest that all hold may be damaged.
_KEPT = 3


class RunFolder:
    def __init__(self, home: Path, run: str) -> None:
        if not re.fullmatch(r"[0-9a-z][0-9a-z-]{0,63}", run):
            raise InputError("a run's id is made of small letters, digits and hyphens.")
        self.run = run
        self.path = home / "runs" / run
        self.result = self.path / "result.json"
        self._checkpoints = self.path / "checkpoints"

    def checkpoints(self) -> list[int]:
        return [step for step in self._steps() if self._is_whole(step)]

    def save_checkpoint(self, step: int, state: State) -> None:
        self._save(self._checkpoint(step), state)
        steps = self._steps()
        kept = [earlier for earlier in steps if earlier <= step][-_KEPT:]
        for other in set(steps) - set(kept):
            self._checkpoint(other).unlink()

    def load_checkpoint(self, step: int) -> State:
        return self._load(self._checkpoint(step))

    def clear_checkpoints(self, after: int | None = None) -> None:
        if after is None:
            shutil.rmtree(self._checkpoints, ignore_errors=True)
        for step in self._steps():
            if after is not None and step > after:
                self._checkpoint(step).unlink()

    def has(self, name: str = "model") -> bool:
        return self._file(name).exists()

    def save(self, state: State, name: str = "model") -> None:
        self._save(self._file(name), state)

    def remove(self, name: str) -> None:
        self._file(name).unlink(missing_ok=True)

    def clear(self) -> None:
        """Removes what only a resumed run would need."""
        self.clear_checkpoints()
        for path in self.path.glob("drawn/round *"):
            path.unlink()

    def load(self, name: str = "model") -> State:
        if not self.has(name):
            raise InputError(f"this home holds no {name} of run {self.run}. Use a run that finished here.")
        return self._load(self._file(name))

    def _save(self, path: Path, state: State) -> None:
        save_state(path, {**state, "run": self.run})

    def _load(self, path: Path) -> State:
        state = load_state(path)
        if (run := state.pop("run")) != self.run:
            raise InputError(
                f"{path.name} is part of run {run}, not of {self.run}, and parts of different runs do not "
                "fit together. Restore the right file, or train again."
            )
        return state

    def _file(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"

    def _checkpoint(self, step: int) -> Path:
        return self._checkpoints / f"{step:08}.safetensors"

    def _steps(self) -> list[int]:
        return sorted(int(path.stem) for path in self._checkpoints.glob("[0-9]*.safetensors"))

    def _is_whole(self, step: int) -> bool:
        try:
            with safe_open(self._checkpoint(step), "numpy"):
                return True
        except SafetensorError:
            log.warning("run %s: checkpoint %d is damaged, and is passed over", self.run, step)
            return False


def newest_model_in(path: Path) -> Path:
    """A model's file, from the file itself, a run's folder, a home, or a simulation's folder."""
    found = (
        [path]
        if path.is_file()
        else [
            file
            for inner in ("", "runs/*/", "homes/coordinator/runs/*/")
            for file in path.glob(f"{inner}model.safetensors")
        ]
    )
    if not found:
        raise InputError(f"{path.name} holds no model. Give the --out of a finished `hansa run`, or a party's home.")
    return max(found, key=lambda file: file.stat().st_mtime)
