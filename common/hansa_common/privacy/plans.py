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
)


def site_plan(job: Job) -> Plan:
    return {
        messages.Matched: "blinded ids, and their number",
        messages.Aligned: "the length of an embedding",
        messages.Embeddings: "embeddings of matched rows",
    }


def coordinator_plan(job: Job, predicting: bool) -> Plan:
    return {
        messages.Match: "blinded ids",
        messages.Align: "which of a site's rows are used",
        messages.Encode: "which rows to embed" if predicting else "batches of rows, and their gradients",
    }
