"""`hansa predict`: finds the model that a folder means, and the parties that it needs."""

from pathlib import Path

from hansa import coordinator
from hansa.coordinator import Result, Watcher
from hansa.simulation.run import running
from hansa.simulation.workspace import Workspace
from hansa_common.errors import InputError
from hansa_common.home.files import locked
from hansa_common.job.parties import COORDINATOR
from hansa_server.requests import PredictionRequest
from hansa_server.store import Store


def predict(
    folder: Path,
    source: Path,
    output: Path,
    watch: Watcher,
    *,
    run: str | None = None,
    threshold: float | None = None,
    fallback: bool = False,
) -> Result:
    if not source.is_file():
        raise InputError(f"there is no file {source}. Check --input.")
    if output.is_dir() or (output.exists() and output.samefile(source)):
        raise InputError(f"{output} is the input, or a folder. Give --output a new file's name.")
    workspace = Workspace(folder)
    store = Store(workspace.home(COORDINATOR) if workspace.exists else folder)
    model = coordinator.trained_run(store, run).id
    request = PredictionRequest(model=model, file=source.name, threshold=threshold, fallback=fallback)
    if workspace.exists:
        with locked(folder), running(workspace, store, watch) as watch_all:
            return coordinator.predict(store, request, source, output, watch_all)
    if not store.is_served:
        raise InputError(f"a vertical prediction needs the sites. Start `hansa server --home {folder}`, and try again.")
    return coordinator.predict(store, request, source, output, watch)
