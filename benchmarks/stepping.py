"""CPU time of four unlike cases with real WRF: a hand-written job for each, against tcsys's adaptive stepping.

    python benchmarks/stepping.py FOLDER WRF_DIR WPS_DIR

It takes about 40 minutes on one core. A run that FOLDER already holds is not made again. The analyses are
idealised, so the tracks show only what the settings change, and no skill.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import unlike_cases
from wrf_runs import Measurement, make_site, measure, run_by_hand, run_with_tcsys, track_differences

from tcsys.campaign.settings import WrfRun
from tcsys.site.settings import Site
from tcsys.wrf.case import Case, Templates

# A small change of the fixed step. The shift of the track that it causes is the yardstick for tcsys's shift.
OTHER_STEP_S = 150
# Each setting's share of the gain is measured on the first hours of one case.
SHARES_CASE = "strong"
SHARES_HOURS = 6

ROOT = Path(sys.argv[1]).absolute()
WRF_DIR = sys.argv[2]
WPS_DIR = sys.argv[3]


def site_with(*setup: str) -> Site:
    return make_site(WRF_DIR, WPS_DIR, {"fnl": ROOT / "fnl", "geog": ROOT / "geog"}, *setup)


def make_case(name: str, stepping: str, **physics: int) -> Case:
    run = WrfRun.model_validate({"stepping": stepping, "dx_km": unlike_cases.DX_KM})
    templates = run.member_templates()["control"].model_dump()
    templates["wrf"]["physics"].update(physics)
    return unlike_cases.make_case(name, Templates(**templates))


def print_comparison(runs: dict[str, dict[str, Measurement]]) -> None:
    """Print one line for these cases together. `runs` has each case's measurements by their labels."""
    by_hand_s = sum(case_runs["by-hand"]["cpu_s"] for case_runs in runs.values())
    tcsys_s = sum(case_runs["tcsys"]["cpu_s"] for case_runs in runs.values())
    line = f"{' + '.join(runs)}: {by_hand_s:.0f}, {tcsys_s:.0f}, {by_hand_s / tcsys_s:.2f}"
    for label in ("other-step", "tcsys"):
        differences = []
        for case_runs in runs.values():
            differences += track_differences(case_runs["by-hand"], case_runs[label])
        km, hpa = np.transpose(differences)
        line += f"; {label} {km.mean():.1f}, {km.max():.1f}, {hpa.mean():.2f} at {len(km)} times"
    print(line, flush=True)


def compare_cases() -> None:
    unlike_cases.write_geography(ROOT / "geog")
    runs: dict[str, dict[str, Measurement]] = {}
    for name in unlike_cases.STORMS:
        fixed = make_case(name, "fixed")
        adaptive = make_case(name, "adaptive")
        unlike_cases.write_analyses(fixed, ROOT / "fnl")
        runs[name] = {
            "tcsys": measure(ROOT, adaptive, "tcsys", partial(run_with_tcsys, adaptive, site_with())),
            "by-hand": measure(
                ROOT, fixed, "by-hand", partial(run_by_hand, fixed, site_with(), fixed.time_step())
            ),
            "other-step": measure(
                ROOT, fixed, "other-step", partial(run_by_hand, fixed, site_with(), OTHER_STEP_S)
            ),
        }

    print(
        "\ncase: CPU s by hand, with tcsys, ratio; then mean km, largest km and mean hPa from the job by hand"
    )
    for name, case_runs in runs.items():
        print_comparison({name: case_runs})
    print_comparison(runs)


def compare_settings() -> None:
    """Add tcsys's settings one at a time to the job by hand, and print each one's share of the gain."""

    def make_short_case(stepping: str, **physics: int) -> Case:
        return make_case(SHARES_CASE, stepping, **physics).model_copy(update={"hours": SHARES_HOURS})

    fixed = make_short_case("fixed")
    variants = {
        "trimmed-output": (fixed, site_with("unset MALLOC_MMAP_MAX_ MALLOC_TRIM_THRESHOLD_")),
        "kept-memory": (fixed, site_with()),
        "adaptive-step": (make_short_case("adaptive", radt=unlike_cases.DX_KM), site_with()),
        "radiation": (make_short_case("adaptive"), site_with()),
    }
    by_hand_s = measure(ROOT, fixed, "by-hand", partial(run_by_hand, fixed, site_with(), fixed.time_step()))[
        "cpu_s"
    ]
    seconds = {}
    for label, (case, site) in variants.items():
        seconds[label] = measure(ROOT, case, label, partial(run_with_tcsys, case, site))["cpu_s"]

    print(
        f"\n{SHARES_CASE} for {SHARES_HOURS} h, adding one setting at a time to {by_hand_s:.1f} CPU s by hand"
    )
    whole_gain_s = by_hand_s - seconds["radiation"]
    previous_s = by_hand_s
    for label, cpu_s in seconds.items():
        print(f"{label}: {cpu_s:.1f} CPU s, {(previous_s - cpu_s) / whole_gain_s:.0%} of the gain")
        previous_s = cpu_s


if __name__ == "__main__":
    compare_cases()
    compare_settings()
