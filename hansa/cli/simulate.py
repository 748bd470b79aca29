"""Commands for one person with files on one machine."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hansa.cli.options import Allow, Datasets, JobFile, Out
from hansa_common.errors import InputError

commands = typer.Typer()


@commands.command()
def demo(name: Annotated[str, Argument(help="The kind of job.")] = "vertical", out: Out = Path("hansa-demo")) -> None:
    """Run a whole job on bundled data."""
    from hansa.demos import write_demo

    job = write_demo(name, out / "demo")
    typer.echo(f"The job is {job}.", err=True)
    run(job, out, fresh=True)


@commands.command()
def run(
    job: JobFile,
    out: Out,
    fresh: Annotated[bool, Option("--fresh", help="Discard an earlier run in --out.")] = False,
    seed: Annotated[int | None, Option(help="Use this seed instead of the job's.")] = None,
    datasets: Datasets = None,
) -> None:
    """Run a job with every party as a process on this machine."""
    from hansa import coordinator
    from hansa.cli.progress import showing_progress
    from hansa.simulation.run import simulate
    from hansa.summary import print_summary
    from hansa_common.job import yaml_file
    from hansa_common.job.job import Job

    loaded = yaml_file.load(job, Job)
    loaded = loaded if seed is None else loaded.model_copy(update={"seed": seed})
    with showing_progress() as display:
        result, record = simulate(loaded, job.parent, out, display.watch, display.say, fresh=fresh, datasets=datasets)
    print_summary(result, out)
    coordinator.raise_failure(record)


@commands.command()
def split(job: JobFile, out: Out, datasets: Datasets = None) -> None:
    """Cut a pooled data set into the parties' files, and write the job that uses them."""
    from hansa.simulation.materials import gather, write_job
    from hansa_common.job import yaml_file
    from hansa_common.job.job import Job

    loaded = yaml_file.load(job, Job)
    if loaded.split is None:
        raise InputError(f"{job.name} has no `split`. Add one that says how to cut the data.")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty, and its files could be overwritten. Choose another --out.")
    materials = gather(loaded, job.parent, datasets, out.absolute())
    typer.echo(f"Wrote the files of {len(materials.files)} parties, and {write_job(materials, out)}.")


@commands.command()
def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out of `hansa run`, or a party's home.")],
    source: Annotated[Path, Option("--input", metavar="FILE", help="The rows to predict.")],
    output: Annotated[Path, Option(metavar="FILE.csv")],
    site: Annotated[str | None, Option(metavar="NAME", help="In a simulation, use this site's model.")] = None,
    allow: Allow = None,
    run: Annotated[str | None, Option(metavar="ID", help="A run other than the newest.")] = None,
    threshold: Annotated[float | None, Option(help="Predict the positive class from this probability up.")] = None,
    fallback: Annotated[bool, Option("--fallback", help="Use the coordinator-alone model for unmatched ids.")] = False,
) -> None:
    """Predict new rows with a finished model."""
    from hansa import prediction
    from hansa.cli.progress import showing_progress

    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError("--threshold is a probability. Give a number from 0 to 1.")
    with showing_progress() as display:
        choices = prediction.Choices(site, run, threshold, fallback, tuple(allow or ()))
        done = prediction.predict(folder, source, output, choices, display.watch)
    typer.echo(f"Wrote {done['rows']:,} rows to {output}.")
    if done.get("unmatched"):
        outcome = "have the coordinator-alone model's prediction" if fallback else "have no prediction; see --fallback"
        typer.echo(f"{done['unmatched']:,} of them did not match at every site, and {outcome}.")
