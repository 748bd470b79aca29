"""What an algorithm is given."""

from dataclasses import dataclass

from hansa_common.home.run_folder import RunFolder
from hansa_common.job.job import Job
from hansa_common.listing import Listing
from hansa_common.privacy.gate import Gate
from hansa_common.wire.messages import Open
from hansa_server.federation import Federation
from hansa_server.monitor import Monitor


@dataclass(frozen=True)
class Run:
    job: Job
    listing: Listing
    folder: RunFolder
    federation: Federation
    gate: Gate
    monitor: Monitor
    records_transcript: bool = False

    @property
    def sites(self) -> list[str]:
        return sorted(self.job.sites)

    def openings(self, model: str = "") -> dict[str, Open]:
        return {
            site: Open(self.job.for_site(site).model_dump_json(exclude_defaults=True), model) for site in self.sites
        }
