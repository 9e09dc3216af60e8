"""Share the lookup tables that a physics scheme computes, which take minutes, among a campaign's cases.

The first case that needs them runs wrf without them, and shares what wrf has written by its first step. The others
wait for that, and then link the tables into their working folders.
"""

from collections.abc import Callable
from contextlib import ExitStack
from time import sleep

from tcsys.campaign.task import CaseTask
from tcsys.core import lease
from tcsys.core.storage import link_or_copy, read_scratch_record, work_key, write_record
from tcsys.wrf.physics import options_with_lookup_tables

_TABLE_PATTERN = "*.dat"
_WAIT_S = 0.5


class LookupTables(ExitStack):
    """One case's use of the shared tables. Leaving the block lets another case build any that this one has not."""

    def __init__(self, task: CaseTask) -> None:
        super().__init__()
        options = options_with_lookup_tables(task.case.templates.wrf, len(task.case.grids))
        self._are_needed = bool(options) and not task.rehearsal
        self._folder = task.paths.lookup_tables / work_key(
            "case", options, task.provenance.get("wrf_checksum")
        )
        self._record = self._folder / "sizes.json"
        self._work = task.paths.case(task.case.key).work
        self.is_building = False

    def link_or_claim(self, on_wait: Callable[[], None]) -> None:
        """Link the tables into the working folder, or else set `is_building`. `on_wait` is called before a wait."""
        if not self._are_needed:
            return
        # An earlier attempt may have left half a table, or a link to one that has been purged.
        for path in self._work.glob(_TABLE_PATTERN):
            if not path.is_symlink() or path.readlink().parent == self._folder:
                path.unlink()
        while not self._link_shared_tables():
            on_wait()
            if self.enter_context(lease.acquire(self._folder / "lease")):
                # Another case may have shared them since the look above.
                self.is_building = not self._link_shared_tables()
                if self.is_building:
                    return
            self.close()
            sleep(_WAIT_S)

    def share(self) -> None:
        """Give the other cases the tables that wrf has computed. Call this once wrf has made a step."""
        tables = [path for path in self._work.glob(_TABLE_PATTERN) if not path.is_symlink()]
        for path in tables:
            link_or_copy(path, self._folder / path.name)
        write_record(self._record, {"sizes": {path.name: path.stat().st_size for path in tables}})
        self.is_building = False
        self.close()

    def _link_shared_tables(self) -> bool:
        """Returns False unless all the tables are there and whole, which a purge of scratch may have undone."""
        record = read_scratch_record(self._record)
        if record is None:
            return False
        sizes = {self._folder / name: size for name, size in record["sizes"].items()}
        if not all(path.exists() and path.stat().st_size == size for path, size in sizes.items()):
            return False
        for path in sizes:
            (self._work / path.name).unlink(missing_ok=True)
            (self._work / path.name).symlink_to(path)
        return True
