"""`hansa predict`: finds the model that a folder means, and the parties that it needs."""

from dataclasses import dataclass
from pathlib import Path

from hansa import coordinator
from hansa.coordinator import Result, Watcher
from hansa.simulation.layout import home_in
from hansa.simulation.run import running
from hansa.simulation.workspace import Workspace
from hansa_client.store import DATABASE, SiteStore
from hansa_common.errors import InputError, listed
from hansa_common.home.files import locked
from hansa_common.home.run_folder import RunFolder
from hansa_common.job.job import Job
from hansa_common.job.parties import COORDINATOR
from hansa_common.listing import Listing
from hansa_server.requests import PredictionRequest
from hansa_server.store import Store


@dataclass(frozen=True)
class Choices:
    site: str | None = None
    run: str | None = None
    threshold: float | None = None
    fallback: bool = False
    allow: tuple[str, ...] = ()


def predict(folder: Path, source: Path, output: Path, choices: Choices, watch: Watcher) -> Result:
    if not source.is_file():
        raise InputError(f"there is no file {source}. Check --input.")
    if output.is_dir() or (output.exists() and output.samefile(source)):
        raise InputError(f"{output} is the input, or a folder. Give --output a new file's name.")
    workspace = Workspace(folder)
    if choices.site and not (workspace.exists and choices.site in workspace.files()):
        known = f"Its parties are {listed(workspace.files())}." if workspace.exists else "Leave --site out for a home."
        raise InputError(f"{folder} is no simulation with a site {choices.site}. {known}")
    home = home_in(folder, choices.site) if choices.site else home_in(folder)
    if (home / DATABASE).exists():
        trained = SiteStore(home).trained(choices.run)
    else:
        store = Store(home)
        record = coordinator.trained_run(store, choices.run)
        job = Job.model_validate_json(record.job)
        if job.kind == "vertical":
            request = PredictionRequest(
                model=record.id, file=source.name, threshold=choices.threshold, fallback=choices.fallback
            )
            return _with_the_sites(workspace, store, request, source, output, watch)
        if job.target and not workspace.exists:
            raise InputError(f"a transfer run predicts at its target. Give the home of {job.target}.")
        trained = SiteStore(workspace.home(job.target)).folder(record.id) if job.target else store.folder(record.id)
    listing = workspace.listing() if workspace.exists else Listing(factories=choices.allow)
    return _offline(trained, listing, source, output, choices)


def _with_the_sites(
    workspace: Workspace, store: Store, request: PredictionRequest, source: Path, output: Path, watch: Watcher
) -> Result:
    if workspace.exists:
        with locked(workspace.path), running(workspace, store, watch) as watch_all:
            return coordinator.predict(store, request, source, output, watch_all)
    if not store.is_served:
        raise InputError(f"a vertical prediction needs the sites. Start `hansa server --home {store.home}` first.")
    return coordinator.predict(store, request, source, output, watch)


def _offline(trained: RunFolder, listing: Listing, source: Path, output: Path, choices: Choices) -> Result:
    from hansa_common.data.files import read_table
    from hansa_common.data.ids import shown_ids
    from hansa_common.data.predictions import write_predictions
    from hansa_common.learning.whole_model import WholeModel

    state = trained.load()
    if "target" not in state:
        raise InputError(
            "this site holds only part of the model. Predict at the coordinator, or at a transfer's target."
        )
    if choices.fallback:
        raise InputError("--fallback is for vertical jobs. Leave it out.")
    model = WholeModel.from_state(state, listing)
    # A site's copy of the job names that site alone.
    party = model.job.party(*model.job.sites) if len(model.job.sites) == 1 else model.job.party(COORDINATOR)
    table = read_table(source, party, [column.name for column in model.encoding.columns])
    predictions = model.predict(model.encoding.apply(table))
    write_predictions(output, shown_ids(table, party), predictions, model.target, choices.threshold, {})
    return {"rows": len(table)}
