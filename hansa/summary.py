"""A run's result, for people."""

import io
import math
from pathlib import Path
from typing import Any

from rich.console import Console, RenderableType

from hansa.coordinator import Result
from hansa.terminal import cell, console, table
from hansa_common.errors import listed

_MOST_SITES = 20  # beyond this, result.json has the rest
_COLUMNS = {
    "auc": "AUC",
    "average_precision": "avg. precision",
    "accuracy": "accuracy",
    "f1_macro": "macro F1",
    "rmse": "RMSE",
    "r2": "R²",
    "loss": "loss",
}


def print_summary(result: Result, out: Path | None) -> None:
    terminal = console()
    for part in _parts(result):
        terminal.print(part)
    if out and "metrics" in result:
        terminal.print(f"The result is in {out}.")


def summary_page(result: Result) -> str:
    """The same summary as one page that loads nothing. rich escapes its text."""
    page = Console(file=io.StringIO(), record=True, width=110, markup=False, highlight=False, emoji=False)
    for part in (
        f"Run {result['run']}, a {result['kind']} job: {result.get('error', result['status'])}",
        *_parts(result),
    ):
        page.print(part)
    return page.export_html()


def _parts(result: Result) -> list[RenderableType]:
    sections = (_matching, _selection, _rounds, _sites, _scores, _traffic, _privacy) if "metrics" in result else ()
    notes = [f"Note: {notice}" for notice in result.get("notices", [])]
    return [*notes, *(part for section in sections for part in section(result))]


def _matching(result: Result) -> list[RenderableType]:
    rows = [
        [party, counts["rows"], counts["matched"], f"{counts['matched'] / counts['rows']:.1%}"]
        for party, counts in result.get("matching", {}).items()
    ]
    return [table(["party", "rows", "matched", "share"], rows)] if rows else []


def _selection(result: Result) -> list[RenderableType]:
    if not (selection := result.get("selection")):
        return []
    votes = ", ".join(f"{name} {count}" for name, count in selection["votes"].items()) or "none"
    left_out = [f"The source {name} is left out: {why}" for name, why in selection["left_out"].items()]
    return [*left_out, f"Votes: {votes}. Training went on from {selection['winner'] or 'scratch'}."]


def _scores(result: Result) -> list[RenderableType]:
    metrics, rows = result["metrics"], result["rows"]
    if metrics["loss"] is None:
        return [f"Trained on {rows['train']:,} rows. There are no test scores."]
    names = [name for name in _COLUMNS if name in metrics]
    models = {"federated": metrics} | _baselines(result["baselines"])
    parts: list[RenderableType] = [
        f"Trained on {rows['train']:,} rows. Scores on {rows['test']:,} test rows:",
        table(
            ["model", *map(_COLUMNS.__getitem__, names)],
            [[model, *map(scores.get, names)] for model, scores in models.items()],
        ),
    ]
    if metrics.get("base_rate") is not None:
        parts.append(
            f'Base rate of "{result["classes"][1]}": {metrics["base_rate"]:.2%}. '
            f"Mean prediction: {metrics['mean_prediction']:.2%}."
        )
    return parts


def _baselines(baselines: dict[str, Any]) -> dict[str, Any]:
    named = {name if name == "pooled" else f"{name.removeprefix('site:')} alone": m for name, m in baselines.items()}
    if len(named) <= _MOST_SITES:
        return named
    ranked = sorted(named.keys() - {"pooled"}, key=lambda name: (named[name]["loss"] or math.inf, name))
    picks = {"best": ranked[0], "median": ranked[len(ranked) // 2], "worst": ranked[-1]}
    return {f"{name} ({rank} loss)": named[name] for rank, name in picks.items()} | {"pooled": named["pooled"]}


def _headline(result: Result) -> str:
    return "rmse" if result["task"] == "regression" else "accuracy"


def _rounds(result: Result) -> list[RenderableType]:
    if result["kind"] != "horizontal" or not any(entry["test"]["loss"] for entry in result["history"]):
        return []
    key, rows = _headline(result), []
    for number, entry in enumerate(result["history"], start=1):
        local = entry.get("local_test", {})
        worst = local.get("worst_site")
        rows.append(
            [
                number,
                len(entry["sites"]),
                entry.get("global_test", {}).get("global_model", {}).get(key),
                local.get("weighted_mean", {}).get(key),
                worst and f"{cell(local['sites'][worst]['global_model'][key])} at {worst}",
            ]
        )
    refused = [
        f"Round {n}: {site}: {why}" for n, e in enumerate(result["history"], 1) for site, why in e["refused"].items()
    ]
    header = ["round", "sites", "global test set", "sites' test sets", "worst site"]
    return [table(header, rows, f"The global model's {_COLUMNS[key]}"), *refused]


def _sites(result: Result) -> list[RenderableType]:
    entry = result["history"][result["kept"] - 1] if result["kept"] else {}
    own, shared = entry.get("local_test", {}).get("sites", {}), entry.get("global_test", {}).get("local_models", {})
    key, sites = _headline(result), sorted(own.keys() | shared.keys())
    if not 0 < len(sites) <= _MOST_SITES:
        return []
    rows = [
        [
            site,
            *(
                m.get(key)
                for m in (
                    own.get(site, {}).get("local_model", {}),
                    shared.get(site, {}),
                    own.get(site, {}).get("global_model", {}),
                )
            ),
        ]
        for site in sites
    ]
    header = ["site", "its model, its test set", "its model, global test set", "global model, its test set"]
    return [table(header, rows, f"Each site's {_COLUMNS[key]} in round {result['kept']}")]


def _traffic(result: Result) -> list[RenderableType]:
    unit = "round" if result["kind"] == "horizontal" else "epoch"
    traffic = result["traffic"]
    return [
        f"Kept {unit} {result['kept']} of {len(result['history'])}. "
        f"Training took {traffic['round_trips']:,} round trips and {traffic['bytes'] / 1e6:,.1f} MB."
    ]


def _privacy(result: Result) -> list[RenderableType]:
    alike: dict[str, list[str]] = {}
    for party, entry in result["privacy"].items():
        spent = f"epsilon {entry['epsilon'] or 0:.3g} at delta {entry['delta'] or 0:g}, for each {entry['unit']}"
        if entry["guarantee"]:
            alike.setdefault(f"guaranteed {spent}", []).append(party)
        elif party != "coordinator" or result["kind"] != "horizontal":
            nominal = f" The noise adds up to {spent}." if entry["epsilon"] else ""
            alike.setdefault(f"no guarantee: {entry['exposes']}.{nominal}".removesuffix("."), []).append(party)
    return [f"Privacy of {listed(parties, 4)}: {words}." for words, parties in alike.items()]
