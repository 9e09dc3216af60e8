"""The name of every file of a campaign and of its cases."""

from pathlib import Path

from tcsys.core.settings import Settings


class CampaignPaths(Settings):
    """`folder` is kept. `scratch` holds only what can be made again. `site_folder` is the site file's, if any."""

    folder: Path
    scratch: Path
    site_folder: Path | None = None

    @property
    def plan(self) -> Path:
        return self.folder / "plan.json"

    @property
    def driver(self) -> Path:
        """The running driver's host, dashboard port and expected costs."""
        return self.folder / "driver.json"

    @property
    def dashboard_access(self) -> Path:
        """The dashboard's port and secret, which only the user who ran the driver can read."""
        return self.folder / "dashboard-secret"

    @property
    def driver_lease(self) -> Path:
        return self.folder / "lease"

    @property
    def cancel_request(self) -> Path:
        return self.folder / "cancel"

    @property
    def pool(self) -> Path:
        """The Dask workers' logs and TLS keys. Their SLURM jobs start in this folder."""
        return self.folder / "workers"

    @property
    def idealised_geography(self) -> Path:
        return self.scratch / "idealised-geography"

    @property
    def conversions(self) -> Path:
        """ungrib's output, which the cases share."""
        return self.scratch / "analyses"

    @property
    def lookup_tables(self) -> Path:
        """The tables that a physics scheme has computed, which the cases share."""
        return self.scratch / "lookup-tables"

    @property
    def speeds(self) -> Path:
        """The records of how fast each of the site's campaigns ran."""
        return (self.site_folder or self.folder) / ".tcsys-speeds"

    @property
    def checksums(self) -> Path:
        """A cache of the checksums of analyses that were read again to see whether they had been replaced."""
        return self.folder / "checksums.json"

    @property
    def preview(self) -> Path:
        """The namelists that a dry run writes."""
        return self.folder / "dry-run"

    def case(self, key: str) -> CasePaths:
        return CasePaths(self, key)

    def conversion(self, name: str) -> Path:
        return self.conversions / name


class CasePaths:
    """The files of one case. `record` is the folder that is kept.

    Names are made when asked for, since a status report needs just one for each of thousands of cases.
    """

    def __init__(self, campaign: CampaignPaths, key: str) -> None:
        self._scratch = campaign.scratch
        self.record = campaign.folder / f"cases/{key}"

    @property
    def work(self) -> Path:
        """The scratch folder in which WPS and WRF run."""
        return self._scratch / "cases" / self.record.name

    @property
    def state(self) -> Path:
        return self.record / "state.json"

    @property
    def definition(self) -> Path:
        return self.record / "case.json"

    @property
    def analyses(self) -> Path:
        """The files and checksum of each analysis time that the case used."""
        return self.record / "analyses.json"

    @property
    def stands_for(self) -> Path:
        """For a case of release 0.1.0, the key of the case that it is used in place of."""
        return self.record / "stands-for.json"

    @property
    def lease(self) -> Path:
        return self.record / "lease"

    @property
    def output(self) -> Path:
        """The wrfout files, and those of the user's streams, that are kept."""
        return self.record / "output"

    def logs(self, attempt: int) -> Path:
        """The namelists and logs of an attempt, counted from 1."""
        return self.record / f"attempt-{attempt}"
