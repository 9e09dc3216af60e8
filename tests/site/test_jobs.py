"""The options of tcsys's SLURM jobs."""

from tcsys.site import jobs
from tcsys.site.settings import Site


def test_a_gpus_type_and_other_resources_are_kept():
    def gres(**sweep):
        return [word for word in jobs.sweep_options(Site(sweep=sweep)) if word.startswith("--gres")][-1]

    assert gres(gpus=1, options=["--gres=gpu:a100:1"]) == "--gres=gpu:a100:1"
    assert gres(gpus=1, options=["--gres=lscratch:50"]) == "--gres=lscratch:50,gpu:1"
    assert Site(sweep={"options": ["--gres=lscratch:50,gpu:a100"]}).sweep.gpus_in_options == 1


def test_a_sweeps_memory_follows_its_size_unless_it_is_given():
    def memory_gb(**sweep):
        (option,) = [word for word in jobs.sweep_options(Site(sweep=sweep)) if word.startswith("--mem=")]
        return int(option.removeprefix("--mem=").removesuffix("M")) / 1024

    assert memory_gb(cores=2) == 16
    # A runner was measured at 0.35 GB, and a relay at 0.12 GB.
    assert 64 * (0.35 + 0.12) < memory_gb(cores=64) < 64
    assert memory_gb(cores=64, gpus=4) > memory_gb(cores=64) + 64 * 0.12
    assert memory_gb(cores=64, options=["--gres=gpu:a100:4"]) == memory_gb(cores=64, gpus=4)
    assert memory_gb(cores=64, memory_gb=16) == 16
