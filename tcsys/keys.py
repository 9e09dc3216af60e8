"""The key under which each stage stores its work: a digest of the stage, its version and its inputs."""

from typing import Literal

from tcsys.storage import fingerprint

Stage = Literal["case", "conversion", "cubes", "model", "report"]

# Raise a stage's version when the same inputs would give another result. Its stored work is then redone, so
# the change needs a line in the changelog.
VERSIONS: dict[Stage, int] = {
    "case": 1,
    "conversion": 2,
    "cubes": 1,
    "model": 1,
    "report": 2,
}


def work_key(stage: Stage, *inputs: object) -> str:
    """`inputs` are JSON-like. Version 1 adds nothing to them, so it names the work that format 1 stored."""
    if VERSIONS[stage] == 1:
        return fingerprint(*inputs)
    return fingerprint(stage, VERSIONS[stage], *inputs)
