"""Keep the cases that release 0.1.0 finished with a user's namelist, which it read in another way than tcsys now does.

Such a case has another key than the one that is planned for it now. It stands in for the planned case until the
user changes that case, or retries it as outdated.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import load_state
from tcsys.core.storage import read_record, write_record
from tcsys.wrf.case import Case, Templates
from tcsys.wrf.user_settings import split_settings


class KeptCase(NamedTuple):
    """A case as 0.1.0 finished it, and the case that the same study and files give now."""

    released: Case
    planned: Case

    @property
    def changed_settings(self) -> set[str]:
        """The names of the settings with which the planned case would run in another way."""
        before = _settings_by_name(self.released.templates)
        now = _settings_by_name(self.planned.templates)
        return {name for name in before | now if before.get(name) != now.get(name)}


def find_kept_cases(candidates: Sequence[KeptCase], paths: CampaignPaths) -> list[KeptCase]:
    """The candidates whose released case is done, and stands in for no other case than their planned one."""
    kept = []
    for candidate in candidates:
        released_paths = paths.case(candidate.released.key)
        if not load_state(released_paths).is_of_first_release:
            continue
        record = read_record(released_paths.stands_for)
        is_free = record is None or record["case"] == candidate.planned.key
        if is_free and load_state(paths.case(candidate.planned.key)).state != "done":
            kept.append(candidate)
    return kept


def bind(kept: KeptCase, paths: CampaignPaths) -> None:
    """Record which case this one stands in for, so that a later edit of the namelist is not taken as already run."""
    write_record(paths.case(kept.released.key).stands_for, {"case": kept.planned.key})


def retire(kept: KeptCase, paths: CampaignPaths) -> None:
    """Have the planned case run. The released one stays on disk."""
    write_record(paths.case(kept.released.key).stands_for, {"case": None})


def _settings_by_name(templates: Templates) -> dict[str, object]:
    settings: dict[str, object] = {"iofields_filename": templates.iofields}
    for namelist in (templates.wps, templates.wrf):
        honoured, _ = split_settings(namelist)
        for group in honoured.values():
            settings |= group
    return settings
