"""Every file name under a study's output folder."""

from dataclasses import dataclass
from pathlib import Path

from tcsys.campaign.paths import CampaignPaths
from tcsys.core.storage import fingerprint


@dataclass(frozen=True)
class StudyPaths:
    """`out` is the study's output folder. docs/architecture.md lists what it holds."""

    out: Path

    def campaign(self, scratch: Path | None, rehearsal: bool) -> CampaignPaths:
        """The campaign's folders, given the site's `scratch`. A rehearsal has others, which no later stage reads."""
        folder = self.out / ("rehearsal" if rehearsal else "campaign")
        if scratch is None:
            return CampaignPaths(folder=folder, scratch=folder / "scratch")
        # Several campaigns may share the site's scratch.
        return CampaignPaths(folder=folder, scratch=scratch / f"tcsys-{fingerprint(folder.resolve())}")

    @property
    def sweeps(self) -> Path:
        """Holds a folder for each sweep, and one for each fitted baseline."""
        return self.out / "sweeps"

    @property
    def sweep_lease(self) -> Path:
        return self.sweeps / "lease"

    @property
    def cubes(self) -> Path:
        return self.out / "cubes"

    @property
    def models(self) -> Path:
        """Holds a link to each chosen model."""
        return self.out / "models"

    @property
    def jobs(self) -> Path:
        return self.out / "jobs"

    def submitted(self, rehearsal: bool) -> Path:
        """The working folder of the study's chain of SLURM jobs, by which they are found in the queue."""
        return self.jobs / "rehearsal" if rehearsal else self.jobs

    @property
    def guidance(self) -> Path:
        """The campaign's tracks, as a forecast table."""
        return self.out / "guidance.csv"

    def result(self, name: str) -> Path:
        """A table or another file of the report."""
        return self.out / "results" / name
