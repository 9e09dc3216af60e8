"""Synthetic outcomes of studies, for the tests of scores and reports."""

import numpy as np
import pandas as pd
import pytest
from support import synthetic_tracks

from tcsys.core.sphere import displace
from tcsys.verify.inputs import MODEL_COLUMNS, VerificationInput
from tcsys.verify.rules import NO_FALLBACK_SUFFIX

# Each model's error east and north is normal, with this many km a day.
SIGMAS = {
    "wrf": 70,
    "cliper": 160,
    "lstm": 140,
    "lfinformer": 120,
    "correct-gru": 50,
    f"correct-gru{NO_FALLBACK_SUFFIX}": 50,
}
SEEDED = ("lstm", "lfinformer")
# Has the special characters of a spreadsheet, HTML, Markdown and LaTeX.
AWKWARD_NAME = r"=<b>$x^_|[a](b) 100% \end{tabular}"


@pytest.fixture
def without_figures(monkeypatch):
    """Reports draw no figures, which are most of their cost."""
    monkeypatch.setattr("tcsys.verify.report.page.TablesAndFigures._render", lambda self, drawings: [])


def turning_tracks():
    """24 storms, the last of which doubles back."""
    tracks = synthetic_tracks(per_season=8, seasons=range(2017, 2020))
    tracks.loc[tracks.index[-8:], "lat"] -= np.arange(1, 9) * 1.5
    return tracks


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
    """An outcome with everything that one can have: folds, seeds, radii, trials and a campaign."""
    random = np.random.default_rng(2)
    forecasts = _forecasts(tracks, folds, seeds, leads, sigmas, random)
    starts = tracks.groupby("storm", as_index=False).agg(init=("time", "min"))
    return VerificationInput(
        title="Synthetic",
        tracks=tracks,
        forecasts=forecasts,
        leads=leads,
        notes=["All of this is synthetic."],
        provenance={"study": {"leads": list(leads)}},
        models=_models(sigmas),
        trials=_trials(random),
        cases=starts.assign(case=starts["storm"], state="done", track="complete", cause="", core_hours=0.5),
    )


def _forecasts(tracks, folds, seeds, leads, sigmas, random):
    parts = []
    for model, sigma in sigmas.items():
        parts.append(noisy(tracks, model, sigma, leads, random).assign(seed=None))
        if model in SEEDED:
            parts += [
                noisy(tracks, model, sigma + 10, leads, random).assign(seed=seed) for seed in range(seeds)
            ]
    test = pd.concat(parts, ignore_index=True).assign(split="test", basis="synthetic")
    test["fold"] = pd.factorize(test["storm"], sort=True)[0] % folds + 1
    # The latest season validates each fold that it is not tested in.
    latest = test[test["storm"].isin(tracks.loc[tracks["season"] == tracks["season"].max(), "storm"])]
    validation = [latest[latest["fold"] != k].assign(split="validation", fold=k) for k in range(1, folds + 1)]
    return pd.concat([test, *validation], ignore_index=True).astype({"fold": "Int64", "seed": "Int64"})


def _models(sigmas):
    rows = []
    for model, sigma in sigmas.items():
        if model == "wrf" or model.endswith(NO_FALLBACK_SUFFIX):
            continue
        rows.append(
            {
                "model": model,
                "state": "done",
                "corrects": "wrf" if model.startswith("correct") else None,
                "validation_km_per_day": 1.25 * sigma,
                "train_seconds": 12.0,
                "inference_ms": 0.25,
            }
        )
    rows.append({"model": "gru", "state": "running"})
    rows.append({"model": "correct-convgru-wdl", "state": "skipped", "reason": "there are no cubes"})
    return pd.DataFrame(rows).reindex(columns=MODEL_COLUMNS)


def _trials(random):
    rows = []
    for model in SEEDED:
        for number, rate in enumerate(10 ** random.uniform(-4, -2, 24)):
            error = 100 + abs(np.log10(rate) + 4) * 9 + random.normal()
            sparsity = random.choice(["keys", "queries"])
            width = (8, 16, 32)[number % 3]
            rows.append(
                {
                    "model": model,
                    "fold": 1,
                    "trial": f"t{number}",
                    "started": number,
                    "seconds": 3.0,
                    "chosen": number == 3,
                    "curve": f"{error + 9} {error + 2} {error}",
                    "failure": "",
                    "validation_km_per_day": error,
                    "settings": f"learning_rate={rate} sparsity={sparsity} width={width}",
                }
            )
    return pd.DataFrame(rows)


def plain_outcome(tracks, parts, corrects, cases=None):
    """These forecasts under test, with no folds, seeds or validation. `corrects` gives each model's guidance."""
    forecasts = pd.concat(parts, ignore_index=True).assign(split="test", fold=None, seed=None)
    rows = [{"model": name, "state": "done", "corrects": aid} for name, aid in corrects.items()]
    return VerificationInput(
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
