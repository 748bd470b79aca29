"""A vertical run at the coordinator: match, train, finish."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from hansa_common.arrays import Array
from hansa_common.errors import InputError, blaming
from hansa_common.job.parties import COORDINATOR
from hansa_common.learning.encoder import Encoder
from hansa_common.listing import file_sha256
from hansa_common.wire.messages import Align, Aligned, Done, Finish, Opened, Restore, Save
from hansa_server.federation import Traffic
from hansa_server.history import History
from hansa_server.matching import match
from hansa_server.run import Run, unprotected
from hansa_server.vertical import baselines
from hansa_server.vertical.cohort import Candidates, Cohort, form_cohort, read_candidates, shared_rows
from hansa_server.vertical.epochs import calibrate, test_metrics, train_epochs
from hansa_server.vertical.model import SplitModel
from hansa_server.vertical.split_network import SplitNetwork


@dataclass
class State:
    """With the network's state, all that a checkpoint holds."""

    data_sha256: str
    matched: Array  # rows of the candidates
    matching: dict[str, dict[str, int]]
    history: History
    traffic: Traffic


def train(run: Run) -> dict[str, Any]:
    with blaming(COORDINATOR):
        path = run.listing.file(run.job.party(COORDINATOR).data or "")
        data_sha256, candidates = file_sha256(path), read_candidates(path, run.job)
    held = set(run.folder.checkpoints())
    for opened in run.federation.ask(run.openings(), Opened).values():
        held &= set(opened.checkpoints)
    state, cohort, network = (
        _resume(run, candidates, data_sha256, max(held)) if held else _begin(run, candidates, data_sha256)
    )

    run.federation.traffic = state.traffic
    run.monitor.progress = state.history.steps
    for keep in train_epochs(network, cohort, state.history, run.monitor, "training"):
        _save(run, state, network, keep)
    traffic = copy.copy(state.traffic)
    return {
        **_finish(run, state, cohort, network),
        "matching": state.matching,
        "traffic": asdict(traffic),
        "notices": [f"{COORDINATOR}: {notice}" for notice in candidates.notices + cohort.notices],
    }


def _begin(run: Run, candidates: Candidates, data_sha256: str) -> tuple[State, Cohort, SplitNetwork]:
    overlaps = match(run, candidates.ids)
    matched = shared_rows(candidates, overlaps, run.job)
    with blaming(COORDINATOR):
        cohort = form_cohort(candidates.table.take(matched), run.job)
    requests = {site: Align(overlap.positions[matched], cohort.parts.train) for site, overlap in overlaps.items()}
    network = _network(run, cohort, run.federation.ask(requests, Aligned))
    matching = {COORDINATOR: {"rows": len(candidates.table.whole), "matched": len(matched)}} | {
        site: {"rows": overlap.total, "matched": int(overlap.found.sum())} for site, overlap in overlaps.items()
    }
    state = State(data_sha256, matched, matching, History(), Traffic())
    _save(run, state, network, keep=True)
    return state, cohort, network


def _resume(run: Run, candidates: Candidates, data_sha256: str, step: int) -> tuple[State, Cohort, SplitNetwork]:
    with blaming(COORDINATOR):
        saved = run.folder.load_checkpoint(step)
        weights = saved.pop("network")
        state = State(history=History(**saved.pop("history")), traffic=Traffic(**saved.pop("traffic")), **saved)
        if state.data_sha256 != data_sha256:
            raise InputError(
                f"{candidates.table.file} has changed since the run began. Restore it, or start a new run."
            )
        cohort = form_cohort(candidates.table.take(state.matched), run.job)
    network = _network(run, cohort, run.federation.ask(dict.fromkeys(run.sites, Restore(step)), Aligned))
    network.restore(weights)
    return state, cohort, network


def _network(run: Run, cohort: Cohort, aligned: Mapping[str, Aligned]) -> SplitNetwork:
    with blaming(COORDINATOR):
        local = {} if cohort.x is None else {COORDINATOR: Encoder(cohort.x, run.job, COORDINATOR, run.listing)}
        widths = {site: reply.width for site, reply in aligned.items()}
        return SplitNetwork(run.job, cohort.target, run.listing, local, widths, run.federation)


def _save(run: Run, state: State, network: SplitNetwork, keep: bool) -> None:
    step = state.history.steps
    run.federation.ask(dict.fromkeys(run.sites, Save(step, keep)), Done)
    run.folder.save_checkpoint(step, vars(state) | {"network": network.state()})
    run.gate.flush()
    run.monitor.finished(state.history.entries)


def _finish(run: Run, state: State, cohort: Cohort, network: SplitNetwork) -> dict[str, Any]:
    run.monitor.working("testing")
    run.federation.ask(dict.fromkeys(run.sites, Finish()), Done)
    network.finish()
    offset = calibrate(network, cohort)
    model = SplitModel.of(network, cohort.encoding, offset)
    run.folder.save(vars(model))
    return {
        **state.history.outcome("epoch"),
        "task": cohort.target.task,
        "classes": cohort.target.classes,
        "rows": {"matched": len(state.matched), **cohort.parts.sizes()},
        "metrics": test_metrics(network, offset, cohort),
        "baselines": _coordinator_alone(run, cohort) if run.job.baselines else {},
        "privacy": unprotected(run.job),
        "model_sha256": model.sha256(),
    }


def _coordinator_alone(run: Run, cohort: Cohort) -> dict[str, Any]:
    if cohort.x is None:
        return {COORDINATOR: baselines.guess_without_features(cohort)}
    model, metrics = baselines.train_alone({COORDINATOR: cohort.x}, cohort, run.job, run.listing, run.monitor)
    run.folder.save(vars(model), "fallback")
    return {COORDINATOR: metrics}
