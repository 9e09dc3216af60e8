"""The options of tcsys's SLURM jobs."""

from tcsys.site import jobs
from tcsys.site.settings import Site


def test_a_gpus_type_and_other_resources_are_kept():
    def gres(**sweep):
        return [word for word in jobs.sweep_options(Site(sweep=sweep)) if word.startswith("--gres")][-1]

    assert gres(gpus=1, options=["--gres=gpu:a100:1"]) == "--gres=gpu:a100:1"
    assert gres(gpus=1, options=["--gres=lscratch:50"]) == "--gres=lscratch:50,gpu:1"
    assert Site(sweep={"options": ["--gres=lscratch:50,gpu:a100"]}).sweep.gpus_in_options == 1
