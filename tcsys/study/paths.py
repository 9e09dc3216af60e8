"""Every file name under a study's output folder."""

from dataclasses import dataclass
from pathlib import Path

from tcsys.campaign.paths import CampaignPaths
from tcsys.core.storage import fingerprint


@dataclass(frozen=True)
class StudyPaths:
    out: Path

    def campaign(self, scratch: Path | None, rehearsal: bool) -> CampaignPaths:
        """A rehearsal has folders of its own, which no later stage reads."""
        folder = self.out / ("rehearsal" if rehearsal else "campaign")
        own = scratch / f"tcsys-{fingerprint(folder.resolve())}" if scratch else folder / "scratch"
        return CampaignPaths(folder=folder, scratch=own)

    @property
    def sweeps(self) -> Path:
        return self.out / "sweeps"

    @property
    def sweep_lease(self) -> Path:
        return self.sweeps / "lease"

    @property
    def cubes(self) -> Path:
        return self.out / "cubes"

    @property
    def models(self) -> Path:
        return self.out / "models"

    @property
    def jobs(self) -> Path:
        return self.out / "jobs"

    def submitted(self, rehearsal: bool) -> Path:
        """Where the study's chain of jobs works. The queue is asked for jobs by this folder."""
        return self.jobs / "rehearsal" if rehearsal else self.jobs

    @property
    def guidance(self) -> Path:
        return self.out / "guidance.csv"

    def result(self, name: str) -> Path:
        return self.out / "results" / name

    @property
    def trials(self) -> Path:
        return self.result("trials.csv")
