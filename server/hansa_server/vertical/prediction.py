"""Predicts with a finished split model, against the sites' files as they are now."""

from typing import Any

import numpy as np
import pandas as pd

from hansa_common.arrays import Array
from hansa_common.data import ids as identifiers
from hansa_common.data.files import read_table
from hansa_common.data.predictions import write_predictions
from hansa_common.errors import InputError, blaming
from hansa_common.job.parties import COORDINATOR
from hansa_common.learning.objective import predictions_of
from hansa_common.wire.messages import Align, Aligned, Opened
from hansa_server.federation import Federation
from hansa_server.matching import match
from hansa_server.requests import PredictionRequest
from hansa_server.run import Run
from hansa_server.store import Store
from hansa_server.vertical.model import SplitModel


def predict(run: Run, store: Store, request_json: str) -> dict[str, Any]:
    request = PredictionRequest.model_validate_json(request_json)
    with blaming(COORDINATOR):
        trained = store.folder(request.model)
        model = SplitModel.from_state(trained.load())
        if request.fallback and not trained.has("fallback"):
            raise InputError("--fallback needs a run with baselines, in which the coordinator had features of its own.")
        party = model.job.party(COORDINATOR)
        table = read_table(request.input_in(run.folder), party, party.id_columns)
        ids = identifiers.read_ids(table, party)
        x = None if model.encoding.is_empty else model.encoding.apply(table)

    known = _align(run, request.model, ids)
    shape = (len(table),) if model.target.task == "regression" else (len(table), len(model.target.classes))
    predictions = np.full(shape, np.nan)
    if len(known):
        predictions[known] = _predictions(model, x, known, run, run.federation)
    unknown = np.setdiff1d(np.arange(len(table)), known)
    extra = {}
    if request.fallback:
        predictions[unknown] = _predictions(SplitModel.from_state(trained.load("fallback")), x, unknown, run, None)
        extra["fallback"] = np.where(np.isin(np.arange(len(table)), unknown), "true", "false")
    shown = identifiers.shown_ids(table, party)
    write_predictions(request.output_in(run.folder), shown, predictions, model.target, request.threshold, extra)
    return {"status": "finished", "rows": len(table), "unmatched": len(unknown)}


def _align(run: Run, model: str, ids: pd.Series) -> Array:
    """The input's rows that every site has. An id may be asked for twice, and is matched once."""
    run.federation.ask(run.openings(model), Opened)
    codes, distinct = pd.factorize(ids.mask(ids == ""), sort=True)
    overlaps = match(run, list(distinct))
    everywhere = np.append(np.logical_and.reduce([overlap.found for overlap in overlaps.values()]), False)
    known = np.flatnonzero(everywhere[codes])
    # In the order of their ids, so that the order of the input does not show.
    known = known[np.argsort(codes[known], kind="stable")]
    requests = {site: Align(overlap.positions[codes[known]], known[:0]) for site, overlap in overlaps.items()}
    run.federation.ask(requests, Aligned)
    return known


def _predictions(model: SplitModel, x: Array | None, rows: Array, run: Run, federation: Federation | None) -> Array:
    network = model.network(None if x is None else x[rows], run.listing, federation, len(rows))
    return predictions_of(network.logits(np.arange(len(rows))) + model.offset, model.target)
