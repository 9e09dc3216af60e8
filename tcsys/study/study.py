"""A study on a site: its inputs, and its stages in order."""

from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from tcsys.campaign import outdated, plan
from tcsys.campaign.campaign import Campaign
from tcsys.campaign.guidance import guidance_table
from tcsys.campaign.settings import ENSEMBLE_MEAN, Selection
from tcsys.campaign.status import status_table, summary
from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.settings import load_settings
from tcsys.core.storage import fingerprint, write_text
from tcsys.cubes.cubes import Cubes
from tcsys.models.trained import TrainedModel
from tcsys.site.settings import find_site, load_site
from tcsys.study import checks, forecasting, labels, learning, results
from tcsys.study.inputs import LazyCubes, StudyInputs
from tcsys.study.learning import StudyModel
from tcsys.study.paths import StudyPaths
from tcsys.study.settings import SITE_DATA_PREFIX, StudySettings
from tcsys.study.wrf_configuration import configuration_table
from tcsys.sweep.spaces import load_space
from tcsys.tracks.fixes import BEST_TRACK
from tcsys.tracks.identity.matching import match_fixes, match_storms
from tcsys.tracks.read import read_fixes, read_forecasts, read_tracks
from tcsys.tracks.tables import in_seasons, to_csv
from tcsys.tracks.validation import refuse_doubled_storms
from tcsys.verify.inputs import VerificationInput, describe_truth
from tcsys.wrf.case import Case

# The keys of the study file that decide which cases its campaign has.
_CAMPAIGN_KEYS = {"tracks", "basin", "agency", "split", "cases", "wrf"}


class Study:
    """A study file, opened on a site. `run` does all its stages: WRF campaign, training, and scores.

    The study file, the site file and the search spaces are read and checked at once, and a mistake in any raises
    UserError. Each stage stores its work in the output folder, and a later call does only what is missing.

    path: the study file.
    site: the site file. By default, the site.yaml beside or above the study, or else this machine.
    out: the output folder, in place of the study's. If neither is given, it is runs/STUDY beside the study file.
    tracks: paths of best tracks, in place of the study's.
    """

    def __init__(
        self,
        path: str | Path,
        site: str | Path | None = None,
        out: str | Path | None = None,
        tracks: Iterable[str | Path] = (),
    ) -> None:
        self.path = Path(path)
        self.settings = load_settings(self.path, StudySettings)
        self.site_path = find_site(Path(site) if site else None, self.path)
        self.site = load_site(self.site_path)
        default_out = self.path.parent / "runs" / self.path.stem
        self.paths = StudyPaths(Path(out or self.settings.out or default_out).absolute())
        self.tracks_override = tuple(str(track_path) for track_path in tracks)
        # The search space of each model that is swept. The other models are baselines.
        self.spaces = {
            spec.name: load_space(spec, self.settings.sweep.spaces)
            for spec in self.settings.model_specs
            if spec.space
        }

    @cached_property
    def tracks(self) -> pd.DataFrame:
        """The best tracks, as a track table, for all the seasons that their files hold."""
        return read_tracks(self._track_paths, self.settings.basin, self.settings.agency)

    @property
    def input_paths(self) -> list[str]:
        """The paths of the tracks, fixes and guidance that the study reads."""
        return [*self._track_paths, *self._fix_paths, *self._guidance_paths]

    def cases(self) -> pd.DataFrame:
        """The case table: a row for each storm, start time and member. Raises UserError if no WRF is run."""
        return plan.case_table(self.campaign().cases)

    def campaign(self, rehearse: bool = False) -> Campaign:
        """The study's WRF campaign, which this does not start. Raises UserError if the study runs no WRF.

        With `rehearse`, a stand-in takes the place of WRF, in folders that no later stage reads.
        """
        settings = self.settings
        if not settings.runs_wrf:
            raise UserError(f"{self.path} has no WRF campaign; that needs `guidance: {{source: wrf}}`")

        def list_cases() -> list[Case]:
            if not rehearse:
                self._refuse_to_overwrite_guidance()
            return self._cases

        paths = self.paths.campaign(self.site.scratch, rehearse)
        site_folder = self.site_path.parent if self.site_path else None
        return Campaign(
            plan=list_cases,
            settings=fingerprint(settings.model_dump(include=_CAMPAIGN_KEYS)),
            site=self.site,
            paths=paths.model_copy(update={"site_folder": site_folder}),
            rehearsal=rehearse,
            stamps=lambda: plan.file_stamps(settings.wrf, self._track_paths),
            counterparts=lambda cases: plan.released_counterparts(
                cases, self.tracks, self._selection, settings.wrf
            ),
            title=settings.title or self.path.stem,
            tracks=lambda: self.tracks,
        )

    def check(self) -> None:
        """Raise UserError now for what would otherwise fail after the campaign has been paid for.

        This reads the tracks and any guidance files, and plans the cases. It runs and writes nothing.
        """
        settings = self.settings
        results.refuse_to_overwrite(self.paths, self.input_paths)
        refuse_doubled_storms(in_seasons(self.tracks, settings.split.span))
        # Each of these three raises UserError if it cannot find its data.
        analysis_paths = self._cube_analysis_paths()
        inputs = self._inputs(None if settings.runs_wrf else self._guidance_from_files)
        folds = inputs.folds()
        guided_storms, aids = self._expected_guidance()
        for fold in folds:
            checks.check_fold(self.path, inputs, fold, guided_storms)
        checks.check_aids(self.path, inputs, aids)
        if settings.needs_cubes:
            self._check_cubes(analysis_paths)

    def run(self) -> pd.DataFrame:
        """Run every stage that is not up to date, write the report, and return the score table.

        If a model fails or lacks seeds, UserError is raised after the report on the others has been written.
        """
        self.check()
        if self.settings.runs_wrf:
            self.campaign().run()
        inputs = self._inputs(self._guidance())
        study_models = learning.train_models(inputs, self.spaces, self.site, self.paths, here=False)
        scores = self._write_results(self._make_outcome(inputs, study_models))
        self._raise_if_models_failed(study_models)
        return scores

    def wrf_guidance(self) -> pd.DataFrame:
        """The campaign's tracks as a forecast table, which is also written to guidance.csv.

        Raises UserError if the campaign has not finished.
        """
        if pending := self._guidance_pending():
            raise UserError(f"{pending}; use `tcsys campaign run`")
        guidance = self._wrf_guidance_so_far()
        write_text(self.paths.guidance, to_csv(guidance))
        return guidance

    def sweep(self, here: bool = False) -> dict[str, TrainedModel]:
        """Fit the baselines and finish each other model's sweep. A WRF campaign must already have finished.

        Returns the chosen models by their names in models/, such as "lstm" or "lstm-fold3". `here` uses the SLURM
        allocation that this process is in, and not a new one. If a model fails or lacks seeds, the report is
        written and UserError is raised.
        """
        self.check()
        inputs = self._inputs(self._guidance())
        study_models = learning.train_models(inputs, self.spaces, self.site, self.paths, here)
        if learning.failure_messages(study_models):
            # The error below cancels the submitted job that would write the tables.
            self._write_results(self._make_outcome(inputs, study_models))
        self._raise_if_models_failed(study_models)
        return {study_model.label: study_model.model for study_model in study_models if study_model.model}

    def report(self) -> pd.DataFrame:
        """Score the test storms with all that has finished, write the report, and return the score table.

        This runs no WRF and trains nothing, so it may be called while the study is running.
        """
        return self._write_results(self.outcome())

    def outcome(self) -> VerificationInput:
        """The forecasts of all that has finished, with the state of each model, trial and case.

        This is what `report` scores. It runs no WRF, trains nothing and extracts no cubes.
        """
        self.check()
        pending = self._guidance_pending()
        guidance = self._wrf_guidance_so_far() if pending else self._guidance()
        inputs = self._inputs(guidance, may_extract=False, guidance_pending=pending)
        study_models = learning.inspect_models(inputs, self.spaces, self.paths)
        return self._make_outcome(inputs, study_models)

    # The steps of `check`.

    def _expected_guidance(self) -> tuple[set[str], list[str]]:
        """The storms and the aids that the guidance has, or will have once WRF or CLIPER has run."""
        if self.settings.runs_wrf:
            return {case.storm for case in self._cases}, self._wrf_aids
        guidance = self._guidance_from_files
        if guidance is not None:
            return set(guidance["storm"].unique()), sorted(guidance["model"].unique())
        return set(self.tracks["storm"].unique()), ["cliper"]

    def _check_cubes(self, analysis_paths: list[str]) -> None:
        if self.settings.cubes.wrf:
            from tcsys.study.cubes import check_wrf_cubes

            check_wrf_cubes(self.settings, self.site, self._cases[0])
        elif self.settings.runs_wrf and not analysis_paths:
            say("warning: the study has no cubes.paths, so the models that read cubes will be skipped")

    # The campaign.

    @cached_property
    def _cases(self) -> list[Case]:
        return plan.plan_cases(self.tracks, self._selection, self.settings.wrf)

    @property
    def _selection(self) -> Selection:
        seasons = self.settings.cases.seasons or self.settings.split.span
        return self.settings.cases.model_copy(update={"seasons": seasons})

    def _refuse_to_overwrite_guidance(self) -> None:
        """A campaign stores its plan before it writes guidance.csv, so a file that is there first is the user's."""
        plan_file = self.paths.campaign(scratch=None, rehearsal=False).plan
        if self.paths.guidance.exists() and not plan_file.exists():
            raise UserError(
                f"{self.paths.guidance} is not from this study's campaign, and would be overwritten; "
                "move it, or choose another folder"
            )

    def _guidance_pending(self) -> str:
        """A sentence on how far the campaign has got, if the study has one that has not finished. Else empty."""
        if not self.settings.runs_wrf:
            return ""
        states = self.campaign().planned_states()
        # A case that failed on a full disk is still to be run.
        if all(state.finished and state.cause != "disk-full" for state in states.values()):
            return ""
        return f"the campaign has not finished ({summary(states)})"

    def _wrf_guidance_so_far(self) -> pd.DataFrame:
        table = guidance_table(self.campaign().planned_states(), self.settings.wrf_name)
        return table.assign(basis=labels.basis(self.settings.wrf))

    @property
    def _wrf_aids(self) -> list[str]:
        """The campaign's aids: its one run, or else each member of its ensemble and last their mean."""
        wrf_name = self.settings.wrf_name
        members = [member.name for member in self.settings.wrf.members]
        if len(members) == 1:
            return [wrf_name]
        return [f"{wrf_name}-{member}" for member in (*members, ENSEMBLE_MEAN)]

    # What the models take in.

    def _inputs(
        self, guidance: pd.DataFrame | None, may_extract: bool = True, guidance_pending: str = ""
    ) -> StudyInputs:
        """Without `may_extract`, the models get only cubes that are already stored."""
        guidance_settings = self.settings.guidance
        aid = (guidance_settings.aid,) if guidance_settings and guidance_settings.aid else ()
        blend = guidance_settings.blend if guidance_settings else ()
        if self.settings.runs_wrf:
            # Unless the study names others, an ensemble's mean is corrected and its members are blended.
            *member_aids, mean_aid = self._wrf_aids
            aid = aid or (mean_aid,)
            blend = blend or tuple(member_aids)
        return StudyInputs(
            settings=self.settings,
            tracks=self.tracks,
            guidance=guidance,
            aid=aid,
            blend=blend,
            cubes=LazyCubes(partial(self._find_cubes, guidance, may_extract)),
            fixes=self._fixes,
            guidance_pending=guidance_pending,
        )

    def _guidance(self) -> pd.DataFrame | None:
        """The finished campaign's tracks, or the forecasts in the guidance files. None for CLIPER or no guidance."""
        if not self.settings.runs_wrf:
            return self._guidance_from_files
        guidance = self.wrf_guidance()
        if guidance.empty:
            raise UserError("the tracker found the storm in no case; see `tcsys campaign status`")
        return guidance

    @cached_property
    def _guidance_from_files(self) -> pd.DataFrame | None:
        if not self._guidance_paths:
            return None
        return match_storms(read_forecasts(self._guidance_paths), self.tracks)

    @cached_property
    def _fixes(self) -> pd.DataFrame | None:
        if not self._fix_paths:
            return None
        return match_fixes(read_fixes(self._fix_paths), self.tracks)

    def _find_cubes(self, guidance: pd.DataFrame | None, may_extract: bool) -> dict[str, Cubes]:
        from tcsys.study.cubes import study_cubes

        return study_cubes(
            self.settings,
            tracks=in_seasons(self.tracks, self.settings.split.span),
            campaign=self.campaign() if self.settings.runs_wrf else None,
            analysis_paths=self._cube_analysis_paths(),
            guidance=guidance,
            paths=self.paths,
            may_extract=may_extract,
        )

    def _cube_analysis_paths(self) -> list[str]:
        """The analyses that cubes are cut from: `cubes.paths`, or else those that drive the campaign."""
        settings = self.settings
        if not settings.needs_cubes:
            return []
        if settings.cubes.paths:
            return self._resolve_site_paths(settings.cubes.paths)
        if settings.runs_wrf and settings.wrf.analyses in self.site.data:
            return [str(self.site.data[settings.wrf.analyses])]
        return []

    @property
    def _track_paths(self) -> list[str]:
        return list(self.tracks_override) or self._resolve_site_paths(self.settings.tracks)

    @property
    def _fix_paths(self) -> list[str]:
        return self._resolve_site_paths(path for path in self.settings.fixes if path != BEST_TRACK)

    @property
    def _guidance_paths(self) -> list[str]:
        return self._resolve_site_paths(self.settings.guidance.paths) if self.settings.guidance else []

    def _resolve_site_paths(self, paths: Iterable[str]) -> list[str]:
        """Replace each path such as `site:cma` by the site's folder of that name."""
        resolved_paths = []
        for path in paths:
            if path.startswith(SITE_DATA_PREFIX):
                data_name = path.removeprefix(SITE_DATA_PREFIX)
                resolved_paths.append(str(self.site.data_folder(data_name)))
            else:
                resolved_paths.append(path)
        return resolved_paths

    # The results.

    def _make_outcome(self, inputs: StudyInputs, study_models: list[StudyModel]) -> VerificationInput:
        """Forecast the test storms, and add what a reader must know of the campaign if there is one."""
        title = self.settings.title or self.path.stem
        truth = describe_truth([Path(path).name for path in self._track_paths], self.settings.agency)
        if not self.settings.runs_wrf:
            return forecasting.make_outcome(inputs, study_models, None, title)._replace(truth=truth)
        campaign = self.campaign()
        states = campaign.planned_states()
        outcome = forecasting.make_outcome(inputs, study_models, status_table(states), title)
        cases_by_build = dict(outdated.count_by_build(list(states.values())))
        return outcome._replace(
            truth=truth,
            notes=[*outcome.notes, *labels.campaign_notes(campaign)],
            provenance=outcome.provenance | {"cases_by_wrf_build": cases_by_build},
            wrf_configuration=configuration_table(campaign.cases, list(states.values())),
        )

    def _write_results(self, outcome: VerificationInput) -> pd.DataFrame:
        return results.write(outcome, self.paths, self.input_paths)

    def _raise_if_models_failed(self, study_models: list[StudyModel]) -> None:
        if messages := learning.failure_messages(study_models):
            results_folder = self.paths.result("scores.md").parent
            remedy = (
                f"The tables in {results_folder} say so. The next run tries again each trial that did not diverge. "
                "For settings that diverge or always fail, narrow the search space."
            )
            raise UserError("\n".join([*messages, remedy]))
