"""A study on a site: its inputs, and its stages in order."""

from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from tcsys.campaign import outdated, plan
from tcsys.campaign.campaign import Campaign
from tcsys.campaign.guidance import guidance_table
from tcsys.campaign.status import status_table, summary
from tcsys.core.console import say
from tcsys.core.errors import NoCubes, UserError, unknown
from tcsys.core.settings import load
from tcsys.core.storage import fingerprint, write_text
from tcsys.cubes.cubes import Cubes
from tcsys.models.registry import MODELS
from tcsys.models.trained import TrainedModel
from tcsys.site.settings import find_site, load_site
from tcsys.study import forecasting, labels, learning, results
from tcsys.study.inputs import StudyInputs
from tcsys.study.outcome import Outcome
from tcsys.study.paths import StudyPaths
from tcsys.study.settings import SITE_DATA, StudySettings
from tcsys.sweep.spaces import load_space
from tcsys.tracks.checked import refuse_doubled_storms
from tcsys.tracks.identity.matching import match_storms
from tcsys.tracks.read import read_forecasts, read_tracks
from tcsys.tracks.tables import in_seasons, seasons_of, to_csv
from tcsys.wrf.case import Case


class Study:
    """Reads and checks the study, the site and the search spaces at once, before any work.

    `out` and `tracks` take the place of the study's own.
    """

    def __init__(
        self,
        path: str | Path,
        site: str | Path | None = None,
        out: str | Path | None = None,
        tracks: Iterable[str | Path] = (),
    ) -> None:
        self.path = Path(path)
        self.settings = load(self.path, StudySettings)
        self.site_path = find_site(Path(site) if site else None, self.path)
        self.site = load_site(self.site_path)
        self.paths = StudyPaths(
            Path(out or self.settings.out or self.path.parent / "runs" / self.path.stem).absolute()
        )
        self.own_tracks = tuple(str(path) for path in tracks)
        specs = (MODELS[name] for name in self.settings.models)
        self.spaces = {
            spec.name: load_space(spec, self.settings.sweep.spaces) for spec in specs if spec.space
        }

    @cached_property
    def tracks(self) -> pd.DataFrame:
        return read_tracks(self._track_paths, self.settings.basin, self.settings.agency)

    @property
    def input_paths(self) -> list[str]:
        """The tracks and guidance that the study reads."""
        guidance = self.settings.guidance.paths if self.settings.guidance else ()
        return [*self._track_paths, *self._located(guidance)]

    @property
    def _track_paths(self) -> list[str]:
        return list(self.own_tracks) or self._located(self.settings.tracks)

    def cases(self) -> pd.DataFrame:
        """The case table: a row for each storm, start time and member."""
        return plan.case_table(self.campaign().cases)

    def campaign(self, rehearse: bool = False) -> Campaign:
        settings = self.settings
        if not settings.runs_wrf:
            raise UserError(f"{self.path} has no WRF campaign; that needs `guidance: {{source: wrf}}`")
        inputs = fingerprint(
            settings.model_dump(include={"tracks", "basin", "agency", "split", "cases", "wrf"})
        )
        return Campaign(
            (lambda: self._cases) if rehearse else self._cases_to_run,
            inputs,
            self.site,
            self.paths.campaign(self.site.scratch, rehearse),
            rehearse,
            lambda: plan.file_stamps(settings.wrf, self._track_paths),
        )

    def check(self) -> None:
        """Refuse now what would otherwise fail after the campaign has been paid for."""
        settings = self.settings
        results.refuse_to_overwrite(self.paths, self.input_paths)
        refuse_doubled_storms(in_seasons(self.tracks, settings.split.span))
        # Each of these refuses what it cannot find.
        sources, inputs = self._cube_sources, self._inputs(None if settings.runs_wrf else self._guidance())
        folds = inputs.folds()
        if settings.runs_wrf:
            storms, aids = {case.storm for case in self._cases}, self._wrf_aids
        elif inputs.guidance is not None:
            storms, aids = set(inputs.guidance["storm"].unique()), sorted(inputs.guidance["model"].unique())
        else:
            storms, aids = set(self.tracks["storm"].unique()), ["cliper"]
        correctors = [MODELS[name] for name in settings.models if MODELS[name].corrects]
        what = "cases" if settings.runs_wrf else "guidance"
        for fold in folds:
            where = f"fold {fold.number}" if fold.number else f"the test seasons, {seasons_of(fold.test)}"
            if storms.isdisjoint(fold.test["storm"]):
                raise UserError(f"{self.path}: the study has no {what} for any storm in {where}")
            if correctors and len(storms.intersection(fold.train["storm"])) < 2:
                raise UserError(
                    f"{self.path}: a corrector needs {what} for at least 2 storms in {settings.split.train}"
                )
        for key, named in (("aid", inputs.aid), ("blend", inputs.blend)):
            if missing := [aid for aid in named if aid not in aids]:
                raise UserError(f"{self.path}: guidance.{key}: {unknown('aid', missing[0], aids)}")
        if len(aids) > 1 and not inputs.aid and any(spec.needs != "aids" for spec in correctors):
            raise UserError(
                f"{self.path}: guidance.aid must name the aid to correct: one of {', '.join(aids)}"
            )
        if settings.needs_cubes and settings.cubes.wrf:
            from tcsys.study.cubes import check_wrf_cubes

            check_wrf_cubes(settings, self.site, self._cases[0])
        elif settings.needs_cubes and settings.runs_wrf and not sources:
            say("warning: the study has no cubes.paths, so the models that read cubes will be skipped")

    def run(self) -> pd.DataFrame:
        """Run every stage that is not up to date, and return the score table."""
        self.check()
        if self.settings.runs_wrf:
            self.campaign().run()
        inputs = self._inputs(self._guidance())
        entries = learning.learn(inputs, self.spaces, self.site, self.paths, here=False)
        scores = results.write(self._outcome(inputs, entries), self.paths, self.input_paths)
        self._refuse_failures(entries)
        return scores

    def wrf_guidance(self) -> pd.DataFrame:
        """The finished campaign's tracks as the forecast table, which is also written to guidance.csv."""
        if waiting := self._campaign_left():
            raise UserError(f"{waiting}; use `tcsys campaign run`")
        guidance = self._wrf_tracks()
        write_text(self.paths.guidance, to_csv(guidance))
        return guidance

    def sweep(self, here: bool = False) -> dict[str, TrainedModel]:
        """Finish each model's sweep and return the chosen models. `here` uses the current SLURM allocation."""
        self.check()
        inputs = self._inputs(self._guidance())
        entries = learning.learn(inputs, self.spaces, self.site, self.paths, here)
        if learning.failures(entries):
            # The error cancels the submitted job that would write the tables.
            results.write(self._outcome(inputs, entries), self.paths, self.input_paths)
        self._refuse_failures(entries)
        return {entry.label: entry.model for entry in entries if entry.model}

    def report(self) -> pd.DataFrame:
        """Score the test storms with all that has finished, write the tables, and return the score table."""
        return results.write(self.outcome(), self.paths, self.input_paths)

    def outcome(self) -> Outcome:
        """The forecasts and records of all that has finished."""
        self.check()
        waiting = self._campaign_left()
        guidance = self._wrf_tracks() if waiting else self._guidance()
        inputs = self._inputs(guidance, may_extract=False)._replace(waiting=waiting)
        return self._outcome(inputs, learning.survey(inputs, self.spaces, self.paths))

    def _refuse_failures(self, entries: list[learning.StudyModel]) -> None:
        if failures := learning.failures(entries):
            remedy = (
                f"The tables in {self.paths.result('scores.md').parent} say so. The next run tries again each trial "
                "that did not diverge. For settings that diverge or always fail, narrow the search space."
            )
            raise UserError("\n".join([*failures, remedy]))

    def _outcome(self, inputs: StudyInputs, entries: list[learning.StudyModel]) -> Outcome:
        title = self.settings.title or self.path.stem
        if not self.settings.runs_wrf:
            return forecasting.outcome(inputs, entries, None, title)
        campaign = self.campaign()
        states = campaign.planned_states()
        outcome = forecasting.outcome(inputs, entries, status_table(states), title)
        return outcome._replace(
            notes=[*outcome.notes, *labels.campaign_notes(campaign)],
            provenance=outcome.provenance
            | {"cases_by_wrf_build": dict(outdated.builds(list(states.values())))},
        )

    @cached_property
    def _cases(self) -> list[Case]:
        settings = self.settings
        chosen = settings.cases.model_copy(update={"seasons": settings.cases.seasons or settings.split.span})
        return plan.plan_cases(self.tracks, chosen, settings.wrf)

    def _cases_to_run(self) -> list[Case]:
        """A campaign stores its plan before it writes its tracks, so a file that is there first is the user's."""
        if self.paths.guidance.exists() and not self.paths.campaign(None, rehearsal=False).plan.exists():
            raise UserError(
                f"{self.paths.guidance} is not from this study's campaign, and would be overwritten; "
                "move it, or choose another folder"
            )
        return self._cases

    def _campaign_left(self) -> str:
        states = self.campaign().planned_states() if self.settings.runs_wrf else {}
        return (
            ""
            if all(state.finished and state.cause != "disk-full" for state in states.values())
            else f"the campaign has not finished ({summary(states)})"
        )

    def _wrf_tracks(self) -> pd.DataFrame:
        table = guidance_table(self.campaign().planned_states(), self.settings.wrf_name)
        return table.assign(basis=labels.basis(self.settings.wrf))

    @property
    def _wrf_aids(self) -> list[str]:
        """The members, and last the one that is corrected unless the study names another."""
        name, members = self.settings.wrf_name, [member.name for member in self.settings.wrf.members]
        return [f"{name}-{member}" for member in (*members, plan.MEAN)] if len(members) > 1 else [name]

    def _guidance(self) -> pd.DataFrame | None:
        if not self.settings.runs_wrf:
            return self._guidance_files
        if (guidance := self.wrf_guidance()).empty:
            raise UserError("the tracker found the storm in no case; see `tcsys campaign status`")
        return guidance

    @cached_property
    def _guidance_files(self) -> pd.DataFrame | None:
        paths = self.settings.guidance and self.settings.guidance.paths
        return match_storms(read_forecasts(self._located(paths)), self.tracks) if paths else None

    @property
    def _cube_sources(self) -> list[str]:
        """By default, the analyses that drive the campaign."""
        settings, own = self.settings, self.settings.wrf.analyses
        if not settings.needs_cubes:
            return []
        if settings.cubes.paths or not (settings.runs_wrf and own in self.site.data):
            return self._located(settings.cubes.paths)
        return [str(self.site.data[own])]

    def _inputs(self, guidance: pd.DataFrame | None, may_extract: bool = True) -> StudyInputs:
        settings, wanted = self.settings, self.settings.guidance
        aid, blend = ((wanted.aid,) if wanted.aid else (), wanted.blend) if wanted else ((), ())
        if settings.runs_wrf:
            aid, blend = aid or (self._wrf_aids[-1],), blend or tuple(self._wrf_aids[:-1])

        @cache
        def cubes() -> dict[str, Cubes] | NoCubes:
            from tcsys.study.cubes import study_cubes

            tracks, campaign = (
                in_seasons(self.tracks, settings.split.span),
                self.campaign() if settings.runs_wrf else None,
            )
            try:
                return study_cubes(
                    settings, self._cube_sources, tracks, guidance, campaign, self.paths, may_extract
                )
            except NoCubes as reason:
                return reason

        return StudyInputs(settings, self.tracks, guidance, aid, blend, cubes)

    def _located(self, paths: Iterable[str]) -> list[str]:
        return [
            str(self.site.data_folder(path.removeprefix(SITE_DATA))) if path.startswith(SITE_DATA) else path
            for path in paths
        ]
