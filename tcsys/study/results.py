"""A study's last stage: forecast the test seasons, score them, and write the tables."""

import pandas as pd

from tcsys.errors import UserError
from tcsys.models.registry import MODELS
from tcsys.storage import write_text
from tcsys.study import labels
from tcsys.study.learning import Inputs
from tcsys.study.paths import StudyPaths
from tcsys.tracks.tables import FORECAST_COLUMNS, in_seasons, to_csv
from tcsys.training.fitting import predict
from tcsys.training.trained import TrainedModel
from tcsys.verify.markdown import score_page
from tcsys.verify.scores import score


def write(
    inputs: Inputs, models: dict[str, TrainedModel], cases: pd.DataFrame | None, title: str, paths: StudyPaths
) -> pd.DataFrame:
    """Write the files under results/, and return the score table. `cases` is the campaign's status, if any."""
    settings = inputs.settings
    tracks = in_seasons(inputs.tracks, settings.split.test)
    to_correct = inputs.to_correct(models, tracks)
    parts = []
    if inputs.guidance is not None:
        parts.append(inputs.guidance[inputs.guidance["storm"].isin(tracks["storm"])])
        if parts[0].empty:
            raise UserError(
                f"the guidance has no forecast of a storm of the test seasons, {settings.split.test}"
            )
    parts += [predict(model, tracks, guidance=to_correct) for model in models.values()]
    forecasts = pd.concat(parts, ignore_index=True)
    forecasts = forecasts[FORECAST_COLUMNS + ["basis"] * ("basis" in forecasts)]
    scores = score(forecasts[forecasts["lead"].isin(settings.leads)], tracks)

    notes = labels.notes(settings, inputs.tracks, cases)
    notes += [
        f"{name} did not beat its guidance on validation, so it leaves the guidance unchanged."
        for name, model in models.items()
        if MODELS[name].corrects and model.epoch == 0
    ]
    if settings.runs_wrf and settings.wrf.analyses == labels.IDEALISED:
        title += f" ({labels.IDEALISED})"
    write_text(paths.result("forecasts.csv"), to_csv(forecasts))
    write_text(paths.result("scores.csv"), to_csv(scores))
    write_text(paths.result("scores.md"), score_page(scores, title, notes))
    paths.result("cases.csv").unlink(missing_ok=True)
    if cases is not None:
        write_text(paths.result("cases.csv"), to_csv(cases))
    return scores
