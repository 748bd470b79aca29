"""What `hansa predict` or `hansa evaluate` asks of a finished model."""

from pathlib import Path

from pydantic import BaseModel

from hansa_common.home.run_folder import RunFolder


class Question(BaseModel):
    file: str = ""
    model: str = ""  # the run that trained it
    fallback: bool = False
    evaluating: bool = False
    label: str | None = None
    by: str | None = None

    def input_in(self, folder: RunFolder) -> Path:
        return folder.path / "input" / self.file
