"""Every file name of a campaign. `folder` is kept; `scratch` holds only what can be made again."""

from datetime import datetime
from pathlib import Path

from tcsys.settings import Settings
from tcsys.storage import fingerprint
from tcsys.wrf.case import Case


class CampaignPaths(Settings):
    folder: Path
    scratch: Path

    @property
    def plan(self) -> Path:
        return self.folder / "plan.json"

    @property
    def driver(self) -> Path:
        return self.folder / "driver.json"

    @property
    def driver_lease(self) -> Path:
        return self.folder / "lease"

    @property
    def cancel_request(self) -> Path:
        return self.folder / "cancel"

    @property
    def pool(self) -> Path:
        return self.folder / "workers"

    @property
    def idealised_geography(self) -> Path:
        return self.scratch / "idealised-geography"

    def case(self, key: str) -> "CasePaths":
        return CasePaths(self.folder / "cases" / key, self.scratch / "cases" / key)

    def analysis(self, case: Case, time: datetime) -> Path:
        """Where ungrib converts one time, for all the cases that use it."""
        recipe: list[object] = [case.templates.vtable, case.templates.wps.get("ungrib")]
        if case.analyses == "idealised":
            recipe.append(case.model_dump(exclude={"templates", "member"}))
        return self.scratch / "analyses" / f"{case.analyses}-{time:%Y%m%d%H}-{fingerprint(*recipe)}"


class CasePaths:
    def __init__(self, record: Path, work: Path) -> None:
        self.record, self.work = record, work
        self.state = record / "state.json"
        self.definition = record / "case.json"
        self.lease = record / "lease"
        self.output = record / "output"

    def logs(self, attempt: int) -> Path:
        """The namelists and logs of an attempt, counted from 1."""
        return self.record / f"attempt-{attempt}"
