"""What each party sends in each kind of job, in words for a privacy officer."""

from hansa_common.job.job import Job
from hansa_common.wire import messages

Plan = dict[type[messages.Message], str]

CONTROL = (
    messages.Done,
    messages.Failure,
    messages.Open,
    messages.Opened,
    messages.Close,
    messages.Save,
    messages.Restore,
    messages.Finish,
    messages.Survey,
)


def site_plan(job: Job) -> Plan:
    if job.kind == "horizontal":
        return {
            messages.Outline: "its columns' names and types, and its numbers of rows",
            messages.Levels: "the common levels of its categories, and its classes with their counts",
            messages.Sums: "the sum and the sum of squares of each numeric column",
            messages.Update: "its trained copy of the model",
            messages.Scores: "counts and histograms of predictions on its held-out rows",
        }
    return {
        messages.Matched: "blinded ids, and their number",
        messages.Aligned: "the length of an embedding",
        messages.Embeddings: "embeddings of matched rows",
    }


def coordinator_plan(job: Job, predicting: bool) -> Plan:
    if job.kind == "horizontal":
        encoding: Plan = dict.fromkeys(
            (messages.ListLevels, messages.Measure, messages.Agree), "the sites' combined encoding"
        )
        return encoding | dict.fromkeys((messages.Train, messages.Evaluate, messages.Deliver), "the global model")
    return {
        messages.Match: "blinded ids",
        messages.Align: "which of a site's rows are used",
        messages.Encode: "which rows to embed" if predicting else "batches of rows, and their gradients",
    }
