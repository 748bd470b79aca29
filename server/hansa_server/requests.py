"""What a command asks of the server through the store."""

from pathlib import Path

from pydantic import BaseModel

from hansa_common.home.run_folder import RunFolder


class PredictionRequest(BaseModel):
    model: str  # the run that trained it
    file: str
    threshold: float | None = None
    fallback: bool = False

    def input_in(self, folder: RunFolder) -> Path:
        return folder.path / "input" / self.file

    def output_in(self, folder: RunFolder) -> Path:
        return folder.path / "predictions.csv"
