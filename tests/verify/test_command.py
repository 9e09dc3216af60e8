"""The command `tcsys verify`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_errors import DEGREE_KM
from outcomes import AWKWARD_NAME, noisy, turning_tracks
from support import DATA, table, tcsys
from typer.testing import CliRunner

from tcsys import predict, read_tracks, train
from tcsys.cli.main import app, main
from tcsys.tracks.tables import to_csv


def run_verify(*arguments):
    done = CliRunner().invoke(app, ["verify", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return pd.read_csv(io.StringIO(done.stdout))


def test_verify_takes_the_agency_and_basin_of_ibtracs():
    rows = ["SID,BASIN,ISO_TIME,LAT,LON,USA_LAT,USA_LON,USA_WIND"]
    forecasts = ["storm,init,lead,model,lat,lon,wind_kt"]
    for storm, basin, lon in (("A", "WP", 140), ("B", "EP", -120)):
        rows += [f"{storm},{basin},2031-09-0{day} 00:00:00,15,{lon},15.5,{lon},70" for day in (1, 2)]
        forecasts += [f"{storm},2031-09-01T00:00,{lead},a,16.5,{lon},40" for lead in (0, 24)]
    Path("ibtracs.csv").write_text("\n".join([*rows, ""]))
    Path("a.csv").write_text("\n".join([*forecasts, ""]))
    options = "--tracks ibtracs.csv --agency usa --basin WP --lead 24"
    row = run_verify("a.csv", *options.split()).iloc[0]
    assert list(row[["n", "tpe_km", "wind_bias_kt"]]) == pytest.approx([1, DEGREE_KM, -30])


def test_running_out_of_memory_is_one_clear_message(monkeypatch, capsys):
    monkeypatch.setattr("tcsys.read_forecasts", lambda paths: np.empty(2**58))
    monkeypatch.setattr("sys.argv", ["tcsys", "verify", "a.csv", "--tracks", "b.csv"])
    with pytest.raises(SystemExit, match="1"):
        main()
    assert capsys.readouterr().err.startswith("error: out of memory")


@pytest.mark.slow
@pytest.mark.needs("data")
def test_verify_reproduces_the_reference_figures(tmp_path):
    best = DATA / "best_track"
    gfs = DATA / "guidance/gfs_wp_2011_2018.csv.gz"
    scores = run_verify(gfs, "--tracks", best / "jtwc", "--seasons", "2017-2018", "--history", 24).set_index(
        "lead"
    )
    assert scores.loc[[24, 48, 72], ["n", "tpe_km"]].round(1).T.to_numpy().tolist() == [
        [977, 790, 614],
        [75.6, 138.0, 225.2],
    ]
    cma = read_tracks(best / "cma")
    (tmp_path / "p.csv").write_text(to_csv(predict(train("persistence", cma, "2016-2017"), cma, "2018-2022")))
    scores = run_verify("p.csv", "--tracks", best / "cma").set_index("lead").loc[[6, 12, 24, 48, 72]]
    assert list(scores["n"]) == [3517, 3370, 3077, 2516, 2029]
    assert list(scores["tpe_km"].round(1)) == [42.7, 97.8, 237.0, 592.7, 981.3]


@pytest.mark.slow
def test_verify_writes_a_report_on_as_little_as_one_forecast():
    tracks = turning_tracks()
    forecasts = noisy(tracks, AWKWARD_NAME + "台風", 70, [24], np.random.default_rng(0))
    Path("best.csv").write_text(to_csv(tracks))
    Path("one.csv").write_text(to_csv(forecasts[:1].assign(basis="synthetic")))
    done = tcsys("verify", "one.csv", "--tracks", "best.csv", "--storm", "s201700", "--report", "out")
    assert list(table(done)["n"]) == [1]
    assert done.stderr == f"The report is {Path('out/report.html').resolve()}\n"
    assert done.stdout == Path("out/scores.csv").read_text()
    assert Path("out/figures/storm-S201700.pdf").exists()
