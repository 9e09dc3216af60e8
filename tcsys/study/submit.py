"""Submit a study as a chain of SLURM jobs, made from the wrappers in jobs/."""

import shlex
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from tcsys.core import lease
from tcsys.core.errors import UserError
from tcsys.core.storage import write_text
from tcsys.site import jobs, slurm
from tcsys.site.settings import Job
from tcsys.study.study import Study

# A job's script is sent SIGUSR1 this long before its walltime ends, or a quarter of its walltime if that is less.
_WARNING_S = 120

# Each is the name of a wrapper in jobs/. The last one writes the tables.
JobStage = Literal["campaign", "sweep", "study"]


class Submission(NamedTuple):
    """One job of the chain. Its `script_text` is written to `script_path` as it is submitted."""

    stage: JobStage
    sbatch_options: list[str]
    script_path: Path
    script_text: str
    script_arguments: list[str]

    def command(self, after: str | None = None) -> list[str]:
        """The sbatch command. `after` is the id of the job that must succeed first."""
        command = ["env", f"TCSYS_PYTHON={sys.executable}", "sbatch", "--parsable", *self.sbatch_options]
        if after:
            command += [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"]
        return [*command, str(self.script_path), *self.script_arguments]

    def __str__(self) -> str:
        return f"### {self.stage}\n### {shlex.join(self.command())}\n{self.script_text}"


def dry_run(study: Study, rehearse: bool) -> list[Submission]:
    """Make every check, write one case's namelists, and return the jobs that would be submitted, if any."""
    stages = _check_and_list_stages(study, rehearse, preview=True)
    if study.site.scheduler != "slurm":
        return []
    return _make_submissions(study, stages, rehearse)


def submit(study: Study, rehearse: bool = False) -> dict[str, str]:
    """Submit the chain, each job to start when the one before succeeds. Returns the job ids by stage."""
    if study.site.scheduler != "slurm":
        raise UserError("`tcsys submit` needs `scheduler: slurm` in site.yaml; `tcsys run` works without")
    with lease.exclusive(study.paths.submitted(rehearse) / "lease", "this study is being submitted"):
        if queued_jobs := _queued_jobs(study, rehearse):
            raise UserError(
                f"this study is already in the queue as job {queued_jobs[0].id}; `tcsys campaign cancel` removes it"
            )
        stages = _check_and_list_stages(study, rehearse, preview=False)
        submissions = _make_submissions(study, stages, rehearse)
        for submission in submissions:
            write_text(submission.script_path, submission.script_text)
        try:
            return _submit_chain(submissions)
        except UserError, KeyboardInterrupt:
            # Leave no part of the chain in the queue.
            slurm.cancel(_queued_jobs(study, rehearse))
            raise


def cancel(study: Study, rehearse: bool = False) -> bool:
    """Stop all that runs or waits for this study, and return whether there was any. What has finished is kept."""
    queued_jobs = _queued_jobs(study, rehearse)
    campaign = study.campaign(rehearse) if study.settings.runs_wrf else None
    campaign_was_running = campaign is not None and campaign.has_driver
    sweep_was_running = not rehearse and lease.holder(study.paths.sweep_lease) is not None
    slurm.cancel(queued_jobs)
    if campaign:
        campaign.cancel()
    if sweep_was_running:
        lease.ask_to_stop(study.paths.sweep_lease)
        lease.wait_until_free(study.paths.sweep_lease)
    return bool(queued_jobs) or campaign_was_running or sweep_was_running


def _submit_chain(submissions: list[Submission]) -> dict[str, str]:
    job_ids: dict[str, str] = {}
    previous_id = None
    for submission in submissions:
        job_id = slurm.submit(*submission.command(after=previous_id))
        job_ids[submission.stage] = job_id
        previous_id = job_id
    return job_ids


def _queued_jobs(study: Study, rehearse: bool) -> list[slurm.QueuedJob]:
    if study.site.scheduler != "slurm":
        return []
    return slurm.queued_jobs(study.site, study.paths.submitted(rehearse))


def _check_and_list_stages(study: Study, rehearse: bool, preview: bool) -> list[JobStage]:
    """Check the study, and name the jobs that it needs, in order. `preview` writes one case's namelists."""
    if rehearse:
        return ["campaign"] if study.campaign(rehearse=True).check(preview) else []
    study.check()
    stages: list[JobStage] = []
    if study.settings.runs_wrf and study.campaign().check(preview):
        stages.append("campaign")
    if study.spaces:
        stages.append("sweep")
    stages.append("study")
    return stages


def _make_submissions(study: Study, stages: list[JobStage], rehearse: bool) -> list[Submission]:
    """The job of each stage. Raises UserError unless SLURM would accept them all."""
    site = study.site
    if "sweep" in stages and site.sweep.cluster_options != site.driver_job.cluster_options:
        raise UserError(
            "site.yaml: SLURM cannot chain jobs on two clusters; give `driver.options` the --clusters of "
            "`sweep.options`, or use `tcsys run`"
        )
    return [_make_submission(study, stage, rehearse) for stage in stages]


def _make_submission(study: Study, stage: JobStage, rehearse: bool) -> Submission:
    site = study.site
    assert study.site_path, "only a site file can say `scheduler: slurm`"
    job: Job
    if stage == "sweep":
        site_section = "sweep"
        job = site.sweep
        resource_options = jobs.sweep_options(site)
    else:
        site_section = "driver"
        job = site.driver_job
        resource_options = jobs.job_options(site, job)
    folder = study.paths.submitted(rehearse)
    warning_s = min(_WARNING_S, job.walltime_seconds // 4)
    options = [
        f"--job-name=tcsys-{stage}",
        *jobs.working_folder_options(folder, stage),
        f"--signal=B:USR1@{warning_s}",
        *resource_options,
    ]
    script_text = jobs.wrapper_text(site, job, stage, study.site_path.parent)
    jobs.check_job(site_section, options, script_text)
    return Submission(
        stage=stage,
        sbatch_options=options,
        script_path=folder / f"submitted-{stage}.sbatch",
        script_text=script_text,
        script_arguments=_study_arguments(study, rehearse),
    )


def _study_arguments(study: Study, rehearse: bool) -> list[str]:
    """The arguments with which a job opens this same study from another working folder."""
    arguments = [str(study.path.absolute()), f"--site={study.site_path}", f"--out={study.paths.out}"]
    for path in study.tracks_override:
        location = Path(path).absolute() if Path(path).exists() else path
        arguments.append(f"--tracks={location}")
    if rehearse:
        arguments.append("--rehearse")
    return arguments
