"""Downloads from a server on loopback, which serves synthetic analyses."""

import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import eccodes
import lookalikes
import pytest
from track_files import CMA

from tcsys import UserError
from tcsys.study import download
from tcsys.study.download import Download, download_all
from tcsys.study.fetch import fetch
from tcsys.wrf.synthetic import idealised

_CUT_AT_BYTES = 70_000


class FileServer(ThreadingHTTPServer):
    """
    files: the bytes at each path. Any other path gets the status `refusal`.
    requests: the path and the first byte of each request so far.
    cut_once: paths whose next long response breaks off. `files_after_cut` then replace those in `files`.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.refusal = 404
        self.requests = []
        self.cut_once = set()
        self.files_after_cut = {}
        self.ignores_ranges = False


class Handler(BaseHTTPRequestHandler):
    """Serves ranges as RFC 9110 says, unless the server `ignores_ranges`."""

    def do_GET(self):
        server = self.server
        if self.path not in server.files:
            server.requests.append((self.path, 0))
            self.send_error(server.refusal)
            return
        body = server.files[self.path]
        tag = f'"{zlib.crc32(body)}"'
        is_unchanged = self.headers.get("If-Range", tag) == tag
        sends_range = "Range" in self.headers and is_unchanged and not server.ignores_ranges
        start = 0
        if sends_range:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start = int(first)
            end = int(last) + 1 if last else None
            body = body[start:end]
        server.requests.append((self.path, start))
        self.send_response(206 if sends_range else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", tag)
        self.end_headers()
        if self.path in server.cut_once and len(body) > _CUT_AT_BYTES:
            server.cut_once.discard(self.path)
            server.files |= server.files_after_cut
            body = body[:_CUT_AT_BYTES]
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    # The pauses between tries would take most of these tests' time.
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=lambda seconds: None))
    with FileServer() as file_server:
        threading.Thread(
            target=file_server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True
        ).start()
        yield file_server
        file_server.shutdown()


def test_only_what_is_needed_is_fetched_resumed_and_checked(project, server):
    project.campaign_study(1, analyses="fnl")
    project.site(data={"fnl": "fnl"}, downloads={"fnl": server.url + "/{time:%d%H}.grib{edition}"})
    (case,) = project.open().campaign().cases
    names = [f"/{time:%d%H}.grib2" for time in case.times]
    for name, time in zip(names, case.times, strict=True):
        idealised.write_analysis(case, time, Path("sample.grib2"))
        server.files[name] = Path("sample.grib2").read_bytes()
    good_files = dict(server.files)
    server.cut_once.add(names[0])
    server.files[names[1]] = b"<html>Please log in</html>"
    del server.files[names[2]]

    with pytest.raises(UserError, match="2 of 5 files did not arrive"):
        fetch(project.open())
    assert (names[0], 65536) in server.requests
    assert len(list(project.folder.glob("fnl/2019/fnl*"))) == 3

    server.files = good_files
    server.requests.clear()
    assert fetch(project.open()) == 2
    assert sorted(server.requests) == [(names[1], 0), (names[2], 0)]
    assert [path.read_bytes() for path in sorted(project.folder.glob("fnl/2019/*"))] == list(
        good_files.values()
    )
    assert fetch(project.open()) == 0

    with project.study_file.open("a") as study:
        study.write("models: correct-convgru-wdl\n")
    with pytest.raises(UserError, match="4 of 4 files did not arrive"):
        fetch(project.open())


def test_missing_seasons_of_tracks_are_fetched(project, server):
    project.study(tracks="site:cma", split={"train": "2017", "test": "2018"}, models=["cliper"])
    project.site(data={"cma": "cma"}, downloads={"cma": server.url + "/CH{year}BST.txt"})
    (project.folder / "cma").mkdir()
    (project.folder / "cma" / "mine.txt").write_text(CMA)
    server.files["/CH2017BST.txt"] = CMA.replace("2017", "2016").replace("2018", "2017").encode()
    assert fetch(project.open()) == 1
    assert set(project.open().tracks["season"]) == {2017, 2018}


def test_a_site_that_turns_scripts_away_is_asked_once_and_the_remedy_is_given(project, server):
    project.study(tracks="site:cma", split={"train": "2017", "test": "2018"}, models=["cliper"])
    project.site(data={"cma": "cma"}, downloads={"cma": server.url + "/CH{year}BST.txt"})
    server.refusal = 468
    with pytest.raises(UserError, match=r"HTTP 468.* CMABSTdata\.rar .* in a browser.*agency: cma") as error:
        fetch(project.open())
    assert "resume" not in str(error.value)
    assert len(server.requests) == 2


def test_a_file_that_changes_during_its_download_is_not_spliced(server):
    server.files["/tracks"] = b"a" * 100_000
    server.files_after_cut["/tracks"] = b"b" * 100_000
    server.cut_once.add("/tracks")
    download_all(
        [Download(urls=[server.url + "/tracks"], target=Path("got/tracks"), check=lambda path: None)],
        parallel=1,
    )
    assert [path.read_bytes() for path in Path("got").iterdir()] == [b"b" * 100_000]


@pytest.mark.slow
@pytest.mark.parametrize("offers", ["idx", "inv", "no index", "no ranges"])
def test_only_the_missing_hours_and_the_needed_messages_of_a_cycle_are_fetched(project, server, offers):
    project.campaign_study(1, hours=12, analyses="gfs")
    addresses = [f"{server.url}/{host}/{{cycle:%d%H}}_{{hour:03}}.grb2" for host in ("lacks", "has")]
    project.site(data={"gfs": "gfs"}, downloads={"gfs": addresses})
    (case,) = project.open().campaign().cases
    lookalikes.write_gfs(case, case.init, 0, project.folder / "gfs/mine")
    names = {hour: f"/has/{case.init:%d%H}_{hour:03}" for hour in (0, 6, 12, 18)}
    for hour, name in names.items():
        lookalikes.write_gfs(case, case.init, hour, Path("sample.grib2"))
        server.files[f"{name}.grb2"] = Path("sample.grib2").read_bytes()
        if offers != "no index":
            index = f"{name}.inv" if offers == "inv" else f"{name}.grb2.idx"
            server.files[index] = lookalikes.make_inventory(Path("sample.grib2")).encode()
    server.ignores_ranges = offers == "no ranges"
    server.cut_once.add(f"{names[6]}.grb2")

    assert fetch(project.open()) == 2
    assert not server.cut_once
    assert {path.partition(".")[0][-3:] for path, _ in server.requests} == {"006", "012"}
    for hour, path in zip((6, 12), sorted(project.folder.glob("gfs/*/*/*")), strict=True):
        Path("sample.grib2").write_bytes(server.files[f"{names[hour]}.grb2"])
        messages = [
            eccodes.codes_get_message(message) for message in lookalikes.read_messages(Path("sample.grib2"))
        ]
        if offers in ("idx", "inv"):
            del messages[41], messages[0]
        assert path.read_bytes() == b"".join(messages)
    assert fetch(project.open()) == 0
