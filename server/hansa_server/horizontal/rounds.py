"""One round of horizontal training."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hansa_common import seeds
from hansa_common.arrays import Array, Weights, layout_of
from hansa_common.errors import HansaError
from hansa_common.job.job import Job
from hansa_common.job.training import PRIVATE_ROUNDS
from hansa_common.learning.whole_model import WholeModel
from hansa_common.wire.messages import Train, Update
from hansa_server.federation import Quorum, Replies, Traffic
from hansa_server.history import History, Schedule
from hansa_server.horizontal import strategies
from hansa_server.horizontal.agreement import Agreement
from hansa_server.run import Run

_DEADLINE_SECONDS = 60
_MOST_ROWS = 10**9


class NotFinite(HansaError):
    """Training has diverged."""


@dataclass
class State:
    """All that a checkpoint holds."""

    agreement: Agreement
    weights: Weights
    kept: Weights | None  # None while the newest weights are the ones to keep
    history: History = field(default_factory=History)
    traffic: Traffic = field(default_factory=Traffic)
    moments: dict[str, strategies.Moments] = field(default_factory=dict)
    control: Array | None = None  # SCAFFOLD's
    counted: dict[str, int] = field(default_factory=dict)  # the last round in which each site's update counted
    selection: dict[str, Any] | None = None


def first_state(agreement: Agreement, model: WholeModel, history: History, traffic: Traffic) -> State:
    state = State(agreement, {name: array.copy() for name, array in model.shared().items()}, None, history, traffic)
    if model.job.train.strategy.name == "scaffold":
        size = sum(tensor.numel() for tensor in model.network.parameters() if tensor.requires_grad)
        state.control = np.zeros(size, np.float32)
    return state


def schedule_of(job: Job) -> Schedule:
    return Schedule(200, job.train.patience or 10) if job.stops_early else Schedule(job.train.rounds or PRIVATE_ROUNDS)


def quorum_of(job: Job) -> Quorum | None:
    return Quorum(job.train.quorum, job.train.deadline_seconds or _DEADLINE_SECONDS) if job.train.quorum else None


def sample(job: Job, number: int) -> list[str]:
    sites = sorted(job.sites)
    chosen = seeds.generator(job.seed, "sample", number).permutation(len(sites))[: job.train.sites_per_round]
    return [sites[place] for place in sorted(chosen)]


def train_round(run: Run, state: State, model: WholeModel) -> Replies[Update]:
    """Moves `state` on to the next global model, and returns the updates that made it."""
    settings, number = run.job.train.strategy, state.history.steps + 1
    requests = {
        site: Train(state.weights, number, state.control, state.counted.get(site, 0), run.job.scores_local_models)
        for site in sample(run.job, number)
    }
    rows: dict[str, int] = {}

    def check(site: str, update: Update) -> None:
        check_update(update, state, state.agreement.rows.get(site, {}).get("train"))
        rows[site] = update.rows if settings.weighted else 1

    size = sum(array.nbytes for array in state.weights.values())
    updates = run.federation.ask(requests, Update, quorum_of(run.job), check, extra_bytes=2 * size)
    total = sum(rows[site] for site in updates)
    averaged = strategies.average(((updates[site].weights, rows[site] / total) for site in updates), settings)
    weights = strategies.advance(state.weights, averaged, state.moments, model.parameter_names(), settings)
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise NotFinite("the global model is no longer finite.")
    if state.control is not None:
        everyone = {
            site: parts["train"] if settings.weighted else 1 for site, parts in state.agreement.rows.items()
        } | rows
        for site in updates:
            state.control = state.control + np.asarray(updates[site].control) * (rows[site] / sum(everyone.values()))
        state.counted |= dict.fromkeys(updates, number)
    state.weights = weights
    return updates


def check_update(update: Update, state: State, rows: int | None) -> None:
    sent, expected = dict(update.weights), dict(state.weights)
    if state.control is not None:
        sent[""], expected[""] = np.asarray(update.control), state.control
    if layout_of(sent) != layout_of(expected):
        raise HansaError("its update was refused: the tensors' names, shapes or types are not the model's.")
    if not 0 < update.rows <= _MOST_ROWS or rows not in (None, update.rows):
        raise HansaError(f"its update was refused: it claims {update.rows:,} rows, which is not what it has.")
    if not all(np.isfinite(array).all() for array in sent.values()):
        raise NotFinite("its update was refused: it holds NaN or infinite values.")
    if any((array < 0).any() for name, array in sent.items() if name.endswith("running_var")):
        raise HansaError("its update was refused: it holds a negative variance.")
