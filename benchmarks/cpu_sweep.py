"""A sweep on this machine's cores, against Ray Tune's defaults with a DataLoader.

    python benchmarks/cpu_sweep.py DATA_FOLDER MODEL [TRIALS]

tcsys goes first. The baseline then trains the same settings for the same numbers of epochs, on the same
tensors, so neither the search nor early stopping is counted. Both times include starting Ray.
"""

import os
import pickle
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from tcsys.site.settings import Site
from tcsys.sweep.ray_job import RayPlan, run_with_ray
from tcsys.sweep.ray_node import serve


def baseline(plan):
    """Runs in a process of its own, on a Ray that is kept from the outside world as tcsys's is."""
    del os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"]
    from ray import tune

    plain, trials = pickle.loads(Path("baseline.pickle").read_bytes())

    def train(config, plain):
        best = float("inf")
        for error in islice(plain.epochs(config["trial"]["given"], loader=True), config["trial"]["epochs"]):
            tune.report({"error": (best := min(best, error))})

    results = tune.Tuner(
        tune.with_parameters(train, plain=plain),
        param_space={"trial": tune.grid_search(trials)},
        tune_config=tune.TuneConfig(trial_dirname_creator=lambda trial: trial.trial_id),
        run_config=tune.RunConfig(storage_path=str(plan.folder / "tune"), verbose=0),
    ).fit()
    Path("baseline.txt").write_text(str(results.get_dataframe()["error"].mean(skipna=False)))


def main(root, folder, name, count="16"):
    from plain_training import Plain
    from sweep_tasks import real_task

    from tcsys.sweep.job import run_sweeps
    from tcsys.sweep.records import Budget, Sweep
    from tcsys.sweep.spaces import load_space

    task, site = real_task(folder, name), Site()
    began = time.perf_counter()
    sweep = Sweep.plan(root, task, load_space(task.spec, None), Budget(int(count), 1, None, 0, 16))
    sweep.prepare(task)
    run_sweeps([sweep], site, root, here=False)
    ours, done = time.perf_counter() - began, list(sweep.finished().values())

    print(f"tcsys took {ours:.1f} s", file=sys.stderr)
    trials = [{"given": sweep.parameters(trial["settings"]), "epochs": trial["epochs"]} for trial in done]
    (root / "baseline.pickle").write_bytes(pickle.dumps((Plain(task, "cpu"), trials)))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).absolute().parent), *sys.path[1:]])
    began = time.perf_counter()
    if run_with_ray(site, "cpu_sweep", [], root, root / "baseline.log", lambda: None, here=False):
        sys.exit((root / "baseline.log").read_text())
    theirs = time.perf_counter() - began

    print(
        f"{name}: {len(done)} trials, {sum(trial['epochs'] for trial in done)} epochs, {site.cores(site.sweep)} cores"
    )
    print(
        f"Ray Tune's defaults: {theirs:.1f} s, mean error {float((root / 'baseline.txt').read_text()):.1f} km a day"
    )
    error = sum(trial["validation_km_per_day"] for trial in done) / len(done)
    print(f"tcsys: {ours:.1f} s, mean error {error:.1f} km a day; ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    if sys.argv[1].startswith("{"):
        given = RayPlan.model_validate_json(sys.argv[1])
        serve(given, lambda: baseline(given))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), *sys.argv[1:])
