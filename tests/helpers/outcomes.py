"""A synthetic study outcome that fills the whole contract: folds, seeds, radii, trials and a campaign."""

import numpy as np
import pandas as pd

from tcsys.core.sphere import displace
from tcsys.study.outcome import MODEL_COLUMNS, Outcome
from tcsys.verify.common_sample import OWN

# Each model's error east and north is normal, with this many km a day.
SIGMAS = {
    "wrf": 70,
    "cliper": 160,
    "lstm": 140,
    "lfinformer": 120,
    "correct-gru": 50,
    f"correct-gru{OWN}": 50,
}
SEEDED = ("lstm", "lfinformer")


def noisy(tracks, model, km_a_day, leads, random):
    """Forecasts that are the truth plus noise, with the radii that are right for it."""
    parts = []
    for lead in leads:
        sigma = km_a_day * lead / 24
        lat, lon = displace(tracks["lat"], tracks["lon"], *random.normal(0, sigma, (2, len(tracks))))
        radii = {f"radius{share}_km": sigma * np.sqrt(-2 * np.log(1 - share / 100)) for share in (67, 90)}
        part = tracks[["storm", "wind_kt", "pressure_hpa"]].assign(
            init=tracks["time"] - pd.Timedelta(hours=lead)
        )
        part = part.assign(lead=lead, model=model, lat=lat, lon=lon, wind_kt=part["wind_kt"] + 5, **radii)
        parts.append(part[part["init"] >= tracks.groupby("storm")["time"].transform("min")])
    return pd.concat(parts, ignore_index=True)


def synthetic_outcome(tracks, folds=3, seeds=2, leads=(6, 12, 24, 48, 72), sigmas=SIGMAS):
    random, parts = np.random.default_rng(2), []
    for model, sigma in sigmas.items():
        for seed in [None, *range(seeds * (model in SEEDED))]:
            parts.append(
                noisy(tracks, model, sigma + 10 * (seed is not None), leads, random).assign(seed=seed)
            )
    test = pd.concat(parts, ignore_index=True).assign(split="test", basis="synthetic")
    test["fold"] = pd.factorize(test["storm"], sort=True)[0] % folds + 1
    # The latest season validates each fold that it is not tested in.
    latest = test[test["storm"].isin(tracks.loc[tracks["season"] == tracks["season"].max(), "storm"])]
    validation = [latest[latest["fold"] != k].assign(split="validation", fold=k) for k in range(1, folds + 1)]
    forecasts = pd.concat([test, *validation], ignore_index=True).astype({"fold": "Int64", "seed": "Int64"})

    done = [model for model in sigmas if model != "wrf" and not model.endswith(OWN)]
    models = [
        {"model": name, "state": "done", "corrects": "wrf" if name.startswith("correct") else None}
        | {"validation_km_per_day": 1.25 * sigmas[name], "train_seconds": 12.0, "inference_ms": 0.25}
        for name in done
    ]
    models += [{"model": "gru", "state": "running"}]
    models += [{"model": "correct-convgru-wdl", "state": "skipped", "reason": "there are no cubes"}]
    trials = [
        {
            "model": model,
            "fold": 1,
            "trial": f"t{n}",
            "started": n,
            "seconds": 3.0,
            "chosen": False,
            "failure": "",
        }
        | {"validation_km_per_day": 100 + abs(np.log10(rate) + 4) * 9 + random.normal()}
        | {
            "settings": f"learning_rate={rate} sparsity={random.choice(['keys', 'queries'])} width={8 << n % 3}"
        }
        for model in SEEDED
        for n, rate in enumerate(10 ** random.uniform(-4, -2, 24))
    ]
    starts = tracks.groupby("storm", as_index=False).agg(init=("time", "min"))
    cases = starts.assign(case=starts["storm"], state="done", track="complete", cause="", core_hours=0.5)
    models = pd.DataFrame(models).reindex(columns=MODEL_COLUMNS)
    notes, provenance = ["All of this is synthetic."], {"study": {"leads": list(leads)}}
    return Outcome(
        "Synthetic", tracks, forecasts, leads, models, pd.DataFrame(trials), cases, notes, provenance
    )


def plain_outcome(tracks, parts, corrects, cases=None):
    """These forecasts under test, with no folds, seeds or validation. `corrects` gives each model's guidance."""
    forecasts = pd.concat(parts, ignore_index=True).assign(split="test", fold=None, seed=None)
    rows = [{"model": name, "state": "done", "corrects": aid} for name, aid in corrects.items()]
    return Outcome(
        title="Plain",
        tracks=tracks,
        forecasts=forecasts.astype({"fold": "Int64", "seed": "Int64"}),
        leads=(24, 48),
        models=pd.DataFrame(rows, columns=MODEL_COLUMNS),
        trials=None,
        cases=cases,
        notes=[],
        provenance={},
    )
