"""A sweep on this machine's cores, against Ray Tune's defaults with a DataLoader.

    python benchmarks/cpu_sweep.py DATA_FOLDER MODEL [TRIALS]

tcsys goes first. The baseline then trains the same settings for the same numbers of epochs, on the same
tensors, so neither the search nor early stopping is counted. Both times include starting Ray.

This file is also the program of the baseline's Ray node. So Ray, NumPy and PyTorch are imported only inside its
functions, once that node has set their environment.
"""

import os
import pickle
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import fmean

from tcsys.site.settings import Site
from tcsys.sweep.ray_tune.cluster import RayPlan, run_with_ray
from tcsys.sweep.ray_tune.node import run_node

BASELINE_INPUT = "baseline.pickle"
BASELINE_ERROR = "baseline.txt"


def time_tcsys(training_set, trial_count, site, root):
    """Returns the seconds taken, and the finished sweep."""
    from tcsys.sweep.ray_tune.job import run_sweeps
    from tcsys.sweep.records import Budget, Sweep
    from tcsys.sweep.spaces import load_space

    began = time.perf_counter()
    budget = Budget(trials=trial_count, seeds=1, epochs=None, seed=0, parallel=16)
    sweep = Sweep.plan(root, training_set, load_space(training_set.spec, None), budget)
    sweep.prepare(training_set)
    run_sweeps([sweep], site, root, here=False)
    return time.perf_counter() - began, sweep


def time_baseline(training_set, trials, site, root):
    """Returns the seconds taken, and the trials' mean validation error."""
    from plain_training import PlainTrainer

    (root / BASELINE_INPUT).write_bytes(pickle.dumps((PlainTrainer(training_set, "cpu"), trials)))
    benchmarks_folder = Path(__file__).absolute().parent
    os.environ["PYTHONPATH"] = os.pathsep.join([str(benchmarks_folder), *sys.path[1:]])
    log = root / "baseline.log"
    began = time.perf_counter()
    exit_code = run_with_ray(
        site, module="cpu_sweep", arguments=[], folder=root, log=log, poll=lambda: None, here=False
    )
    if exit_code != 0:
        sys.exit(log.read_text())
    seconds = time.perf_counter() - began
    return seconds, float((root / BASELINE_ERROR).read_text())


def tune_baseline(plan):
    """Runs in a separate process, on a Ray that is kept from the outside world as tcsys's is."""
    del os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"]
    from ray import tune

    trainer, trials = pickle.loads(Path(BASELINE_INPUT).read_bytes())

    def train(config, trainer):
        trial = config["trial"]
        errors = trainer.epochs(trial["parameters"], loader=True)
        least_error = float("inf")
        for error in islice(errors, trial["epochs"]):
            least_error = min(least_error, error)
            tune.report({"error": least_error})

    results = tune.Tuner(
        tune.with_parameters(train, trainer=trainer),
        param_space={"trial": tune.grid_search(trials)},
        tune_config=tune.TuneConfig(trial_dirname_creator=lambda trial: trial.trial_id),
        run_config=tune.RunConfig(storage_path=str(plan.folder / "tune"), verbose=0),
    ).fit()
    mean_error = results.get_dataframe()["error"].mean(skipna=False)
    Path(BASELINE_ERROR).write_text(str(mean_error))


def main(root, data_folder, model_name, trial_count="16"):
    from training_sets import real_training_set

    training_set = real_training_set(data_folder, model_name)
    site = Site()
    tcsys_s, sweep = time_tcsys(training_set, int(trial_count), site, root)
    print(f"tcsys took {tcsys_s:.1f} s", file=sys.stderr)

    records = sweep.finished_trials().values()
    tcsys_error = fmean(record["validation_km_per_day"] for record in records)
    trials = [
        {"parameters": sweep.parameters(record["settings"]), "epochs": record["epochs"]} for record in records
    ]
    baseline_s, baseline_error = time_baseline(training_set, trials, site, root)

    epoch_count = sum(trial["epochs"] for trial in trials)
    print(f"{model_name}: {len(trials)} trials, {epoch_count} epochs, {site.cores(site.sweep)} cores")
    print(f"Ray Tune's defaults: {baseline_s:.1f} s, mean error {baseline_error:.1f} km a day")
    print(f"tcsys: {tcsys_s:.1f} s, mean error {tcsys_error:.1f} km a day; ratio {baseline_s / tcsys_s:.2f}")


if __name__ == "__main__":
    # `run_with_ray` gives the baseline's node its plan, as JSON.
    if sys.argv[1].startswith("{"):
        ray_plan = RayPlan.model_validate_json(sys.argv[1])
        run_node(ray_plan, lambda: tune_baseline(ray_plan))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), *sys.argv[1:])
