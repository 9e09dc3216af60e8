"""Cubes of WRF's own forecast fields, round the storm that each run tracked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tcsys.core.console import say
from tcsys.core.errors import NoCubes
from tcsys.core.storage import work_key, write_record
from tcsys.cubes.cubes import Cubes, NotExtracted
from tcsys.cubes.files import identity
from tcsys.cubes.getvar import Centre, Python, getvar_cubes
from tcsys.cubes.parallel import run_all, worker_count
from tcsys.cubes.settings import INSIDE, SIZE, STEP, CubeSettings
from tcsys.cubes.store import Values, has_part, load_part, made_cubes, part_key, save_cubes, save_part
from tcsys.tracks.tables import TIME_TYPE, joined_basis
from tcsys.wrf.tracking.wrfout import latest_copies, scan


@dataclass(frozen=True)
class WrfOutput:
    """One run. `track` has its storm's `time`, `lat` and `lon`, as `tcsys.locate` gives them.

    observed_domain: the domain was drawn round the observed track. Its edge then shows where the storm went, so
        a cube that reaches the edge is left out.
    """

    storm: str
    init: datetime
    files: Sequence[Path]
    track: pd.DataFrame
    observed_domain: bool
    basis: str = ""


class _Wanted(NamedTuple):
    """A run's cubes that its track and files allow, by lead, and the part that stores them."""

    run: WrfOutput
    centres: dict[int, Centre]
    basis: str
    part: Path


def wrf_cubes(
    runs: Sequence[WrfOutput],
    leads: Iterable[int],
    settings: CubeSettings,
    store: Path,
    python: Python = None,
    may_extract: bool = True,
) -> Cubes:
    """The fields of `settings.wrf` for each run at each of `leads`, in hours, that its track reaches.

    Past the domain's edge the values are those at the edge, and the last channel, "wrf:inside", is 0.
    Raises NoCubes if wrf-python or a variable is missing, or no cube is complete, and without `may_extract`
    NotExtracted if the store lacks a part.
    """
    if not settings.wrf:
        raise NoCubes("the study names no field under cubes.wrf")
    store, leads = Path(store).absolute(), sorted(set(leads))
    size, step = settings.size or SIZE, settings.step or STEP
    channels = (*(channel for field in settings.wrf for channel in field.channels), INSIDE)
    wanted = [_want(run, leads, (channels, size, step), store) for run in runs]
    wanted = [each for each in wanted if each.centres]
    # Importing wrf-python takes longer than a run's fields, so each worker starts it once.
    missing = [each for each in wanted if not has_part(each.part)]
    if missing and not may_extract:
        raise NotExtracted
    shares = worker_count(len(missing))
    jobs = [partial(_extract, missing[n::shares], settings, size, step, python) for n in range(shares)]
    run_all("extracting WRF's fields", jobs)

    rows, left_out = [], Counter({"no tracked storm or output at that lead": len(runs) * len(leads)})
    for each in wanted:
        for number, (lead, cube) in enumerate(zip(each.centres, load_part(each.part), strict=True)):
            left_out["no tracked storm or output at that lead"] -= 1
            if not np.isfinite(cube).all():
                left_out["missing values, or a level above the model's top"] += 1
            elif each.run.observed_domain and not cube[-1].all():
                left_out[
                    "a cube past the edge of a domain drawn round the observed track (lower cubes.size)"
                ] += 1
            else:
                rows.append((each, number, lead, not cube[-1].all()))
    told = ", ".join(f"{count} with {what}" for what, count in left_out.items() if count)
    told = f"{len(runs) * len(leads)} runs and leads" + f"; left out are {told}" * bool(told)
    if not rows:
        raise NoCubes(f"WRF's fields give no complete cube for any of {told}")
    say(f"Cubes of WRF's fields for {len(rows)} of {told}.")
    if past := sum(row[3] for row in rows):
        say(f"{past} of them reach past the domain, where they repeat its edge and {INSIDE} is 0.")

    def fill(values: Values) -> None:
        for row, (each, number, *_) in enumerate(rows):
            values[row] = load_part(each.part)[number]

    key = work_key("cubes", [(each.part.name, number) for each, number, *_ in rows])
    index = store / "made" / f"{key}.json"
    made = made_cubes(store, index)
    if not made:
        made = {"file": save_cubes(store, (len(rows), len(channels), size, size), fill).name}
        write_record(index, made)
    return Cubes(
        storm=np.array([each.run.storm for each, *_ in rows]),
        time=np.array([each.run.init for each, *_ in rows], TIME_TYPE),
        lead=np.array([row[2] for row in rows], np.int64),
        file=store / made["file"],
        channels=channels,
        step_degrees=step,
        basis=joined_basis(sorted({each.basis for each, *_ in rows})),
    )


def _want(run: WrfOutput, leads: Sequence[int], layout: object, store: Path) -> _Wanted:
    outputs = [scan(Path(path).absolute()) for path in sorted(run.files) if Path(path).exists()]
    basis = run.basis or "synthetic" * any(output.synthetic for output in outputs)
    # A nest is smaller than a cube, so each time keeps its coarsest grid, which sorts last.
    frames = {
        time: (output.path, index) for (time, *_), (output, index) in sorted(latest_copies(outputs).items())
    }
    centres = {}
    for fix in run.track.to_dict("records"):
        lead = (fix["time"] - run.init) / pd.Timedelta(hours=1)
        if lead in leads and fix["time"] in frames:
            centres[int(lead)] = Centre(*frames[fix["time"]], fix["lat"], fix["lon"])
    centres = dict(sorted(centres.items()))
    key = part_key(layout, [(identity(path), *rest) for path, *rest in centres.values()])
    return _Wanted(run, centres, basis, store / "parts" / f"wrf-{run.init:%Y%m%d%H}-{key}.npy")


def _extract(
    wanted: Sequence[_Wanted], settings: CubeSettings, size: int, step: float, python: Python
) -> None:
    centres = [centre for each in wanted for centre in each.centres.values()]
    with closing(getvar_cubes(centres, settings.wrf, size, step, python)) as cubes:
        for each in wanted:
            save_part(each.part, np.array(list(islice(cubes, len(each.centres)))))
