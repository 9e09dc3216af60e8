"""Submit a study as a chain of SLURM jobs, made from the wrappers in jobs/."""

import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from tcsys.core import lease
from tcsys.core.errors import UserError
from tcsys.core.storage import write_text
from tcsys.site import jobs, slurm
from tcsys.site.settings import Job
from tcsys.study.study import Study

_WARNING_S = 120


class Submission(NamedTuple):
    """One job. Its script, `text`, is written to `path` as it is submitted."""

    stage: str
    options: list[str]
    path: Path
    text: str
    arguments: list[str]

    def command(self, after: str | None = None) -> list[str]:
        """`after` is the job that must succeed first."""
        chain = [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"] if after else []
        sbatch = ["env", f"TCSYS_PYTHON={sys.executable}", "sbatch", "--parsable"]
        return [*sbatch, *self.options, *chain, str(self.path), *self.arguments]

    def __str__(self) -> str:
        return f"### {self.stage}\n### {shlex.join(self.command())}\n{self.text}"


def dry_run(study: Study, rehearse: bool) -> list[Submission]:
    """Make every check, write one case's namelists, and return the jobs that would be submitted, if any."""
    stages = _stages(study, rehearse, preview=True)
    return _submissions(study, stages, rehearse) if study.site.scheduler == "slurm" else []


def submit(study: Study, rehearse: bool = False) -> dict[str, str]:
    """Submit the chain, each job to start when the one before succeeds. Returns the job ids by stage."""
    if study.site.scheduler != "slurm":
        raise UserError("`tcsys submit` needs `scheduler: slurm` in site.yaml; `tcsys run` works without")
    with lease.exclusive(study.paths.submitted(rehearse) / "lease", "this study is being submitted"):
        if queued := _queued(study, rehearse):
            raise UserError(
                f"this study is already in the queue as job {queued[0].id}; `tcsys campaign cancel` removes it"
            )
        submissions = _submissions(study, _stages(study, rehearse, preview=False), rehearse)
        for each in submissions:
            write_text(each.path, each.text)
        submitted = {}
        last = None
        try:
            for each in submissions:
                last = submitted[each.stage] = slurm.submit(*each.command(after=last))
        except (UserError, KeyboardInterrupt):
            slurm.cancel(_queued(study, rehearse))
            raise
    return submitted


def cancel(study: Study, rehearse: bool = False) -> bool:
    """Stop all that runs or waits for this study, and return whether there was any. What has finished is kept."""
    queued = _queued(study, rehearse)
    campaign = study.campaign(rehearse) if study.settings.runs_wrf else None
    driving = campaign is not None and campaign.has_driver
    sweeping = not rehearse and lease.holder(study.paths.sweep_lease) is not None
    slurm.cancel(queued)
    if campaign:
        campaign.cancel()
    if sweeping:
        lease.ask_to_stop(study.paths.sweep_lease)
        lease.wait_until_free(study.paths.sweep_lease)
    return bool(queued) or driving or sweeping


def _queued(study: Study, rehearse: bool) -> list[slurm.QueuedJob]:
    if study.site.scheduler != "slurm":
        return []
    return slurm.queued(study.site, study.paths.submitted(rehearse))


def _stages(study: Study, rehearse: bool, preview: bool) -> list[str]:
    """Check the study, and name its jobs in order. The last one writes the tables."""
    stages = []
    if not rehearse:
        study.check()
    if (rehearse or study.settings.runs_wrf) and study.campaign(rehearse).check(preview):
        stages.append("campaign")
    if not rehearse:
        if study.spaces:
            stages.append("sweep")
        stages.append("study")
    return stages


def _submissions(study: Study, stages: list[str], rehearse: bool) -> list[Submission]:
    """Raises UserError unless SLURM would accept them all."""
    site = study.site
    assert study.site_path
    if "sweep" in stages and site.sweep.cluster_options != site.driver_job.cluster_options:
        raise UserError(
            "site.yaml: SLURM cannot chain jobs on two clusters; give `driver.options` the --clusters of "
            "`sweep.options`, or use `tcsys run`"
        )
    folder = study.paths.submitted(rehearse)
    arguments = [str(study.path.absolute()), f"--site={study.site_path}", f"--out={study.paths.out}"]
    for path in study.own_tracks:
        arguments.append(f"--tracks={Path(path).absolute() if Path(path).exists() else path}")
    if rehearse:
        arguments.append("--rehearse")
    submissions = []
    for stage in stages:
        job: Job = site.sweep if stage == "sweep" else site.driver_job
        options = [
            f"--job-name=tcsys-{stage}",
            *jobs.working_in(folder, stage),
            f"--signal=B:USR1@{min(_WARNING_S, job.seconds // 4)}",
            *(jobs.sweep_options(site) if stage == "sweep" else jobs.job_options(site, job)),
        ]
        text = jobs.wrapper_text(site, job, stage, study.site_path.parent)
        jobs.try_job("sweep" if stage == "sweep" else "driver", options, text)
        submissions.append(Submission(stage, options, folder / f"submitted-{stage}.sbatch", text, arguments))
    return submissions
