"""A run's result, for the terminal."""

from pathlib import Path

from rich.console import RenderableType

from hansa.cli.terminal import console, table
from hansa.coordinator import Result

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
    for notice in result.get("notices", []):
        terminal.print(f"Note: {notice}")
    if "metrics" in result:
        for part in (*_matching(result), *_scores(result), *_traffic(result)):
            terminal.print(part)
        if out:
            terminal.print(f"The result is in {out}.")


def _matching(result: Result) -> list[RenderableType]:
    rows = [
        [party, counts["rows"], counts["matched"], f"{counts['matched'] / counts['rows']:.1%}"]
        for party, counts in result.get("matching", {}).items()
    ]
    return [table(["party", "rows", "matched", "share"], rows)] if rows else []


def _scores(result: Result) -> list[RenderableType]:
    metrics, rows = result["metrics"], result["rows"]
    if metrics["loss"] is None:
        return [f"Trained on {rows['train']:,} rows. There are no test scores."]
    names = [name for name in _COLUMNS if name in metrics]
    models = {"federated": metrics} | {_label(name): scores for name, scores in result["baselines"].items()}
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


def _label(baseline: str) -> str:
    return baseline if baseline == "pooled" else f"{baseline.removeprefix('site:')} alone"


def _traffic(result: Result) -> list[RenderableType]:
    unit = "round" if result["kind"] == "horizontal" else "epoch"
    traffic = result["traffic"]
    return [
        f"Kept {unit} {result['kept']} of {len(result['history'])}. "
        f"Training took {traffic['round_trips']:,} round trips and {traffic['bytes'] / 1e6:,.1f} MB."
    ]
