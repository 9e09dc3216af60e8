"""The `cubes:` section."""

from pathlib import Path

import pytest

from tcsys import UserError
from tcsys.core.settings import load_settings
from tcsys.cubes.settings import CubeSettings


def test_settings():
    Path("c.yaml").write_text(
        "variables: geopotential\nlevels: 500\nwrf: [slp, {name: ua, levels: [850, 200]}]"
    )
    settings = load_settings(Path("c.yaml"), CubeSettings)
    assert (settings.variables, settings.levels) == (("z",), (500,))
    channels = ["z500", *(channel for field in settings.wrf for channel in field.channels), "wrf:inside"]
    assert CubeSettings.like(channels, 9, 2) == settings.model_copy(update={"size": 9, "step": 2})
    for text, reason in {
        "variables: [temprature]": "did you mean 'temperature'",
        "levels: [50000]": "less than or equal to 1100",
        "size: 101\nstep: 2": "200 degrees wide",
        "wrf: [slp, slp]": "given twice",
    }.items():
        Path("c.yaml").write_text(text)
        with pytest.raises(UserError, match=reason):
            load_settings(Path("c.yaml"), CubeSettings)
