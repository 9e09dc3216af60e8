"""The campaign's page in a browser, judged by what a user can see."""

import io
import re
import signal
import socket
import stat
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta

import matplotlib.image
import numpy as np
import psutil
import pytest
import requests
from matplotlib.colors import to_rgb
from support import synthetic_tracks, tcsys, wait_for

from tcsys import UserError
from tcsys.campaign.dashboard.board import COLOURS, Board
from tcsys.campaign.dashboard.server import serve
from tcsys.campaign.driver_record import DashboardAccess, load_access, save_access
from tcsys.campaign.paths import CampaignPaths
from tcsys.campaign.state import Attempt, CaseState, save_state, start_afresh
from tcsys.campaign.status import PlannedCase
from tcsys.core.storage import write_text
from tcsys.site.pools import open_pool
from tcsys.site.settings import Site
from tcsys.wrf.tracking.lows import Fix
from tcsys.wrf.tracking.tracker import Track

TITLE = "<i>Storms</i> of $$2019$$"
NAMES = {"S201707": "Noru", "S201800": "<b>Jebi</b>"}


@pytest.fixture
def tab(browser):
    tab = browser.new_page(viewport={"width": 1300, "height": 760})
    errors = []
    urls = []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", lambda request: urls.append(request.url))
    yield tab
    tab.close()
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in urls)


def see(tab, text):
    """Wait until `text` is in the window, with nothing on top of it."""
    element = tab.get_by_text(text).locator("visible=true").first
    element.wait_for(timeout=60_000)
    is_on_top = """element => {
        const box = element.getClientRects()[0]
        // The page replaces its elements as it updates, and one that has just been replaced has no box.
        if (!box) return false
        const top = element.getRootNode().elementFromPoint(box.left + 3, box.top + box.height / 2)
        return element.contains(top)
    }"""
    wait_for(lambda: element.evaluate(is_on_top), 10)


def visible_rows(tab):
    """Return the cells of the table's rows that are drawn, from the top down."""
    read = """rows => rows.sort((a, b) => a.offsetTop - b.offsetTop)
        .map(row => [...row.children].map(cell => cell.innerText))"""
    return tab.locator(".slick-row").evaluate_all(read)


def wait_for_storms(tab, storms):
    wait_for(lambda: [row[1] for row in visible_rows(tab)] == storms, 20)


def map_pixels(tab, colour):
    picture = matplotlib.image.imread(io.BytesIO(tab.locator("#map").screenshot()))
    return int((np.abs(picture[..., :3] - to_rgb(colour)).max(axis=2) < 0.02).sum())


def attempts(*outcomes):
    return [Attempt(started=datetime.now(UTC), where="a node", ranks=1, outcome=name) for name in outcomes]


@pytest.fixture
def board(tmp_path):
    """453 cases, of which the last two have failed and the 100 before them are done, three after a repair."""
    tracks = synthetic_tracks(151, range(2017, 2020))
    tracks["name"] = tracks["storm"].map(NAMES).fillna("")
    cases = [
        PlannedCase(f"{fix.storm}-key", fix.storm, fix.time.isoformat(), "control", fix.lat, fix.lon, 72, 1)
        for fix in tracks.groupby("storm").nth(4).itertuples()
    ]
    paths = CampaignPaths(folder=tmp_path / "campaign", scratch=tmp_path / "scratch")
    for number, case in enumerate(cases[-102:-2]):
        init = datetime.fromisoformat(case.init)
        fixes = [Fix(init + timedelta(hours=6 * n), case.lat, case.lon - n, 30, 980) for n in range(13)]
        state = CaseState(state="done", hour=72, attempts=attempts("done"), track=Track(fixes, "complete"))
        if number < 3:
            state = state.replace(
                attempts=tuple(attempts("blow-up", "done")), repairs=1, repair="time_step=108"
            )
        save_state(paths.case(case.key), state)
    for case in cases[-2:]:
        failed = CaseState(state="failed", stage="wrf", cause="blow-up", detail="<i>cfl</i>")
        save_state(paths.case(case.key), failed.replace(attempts=tuple(attempts("blow-up"))))
        write_text(paths.case(case.key).logs(1) / "rsl.error.0000", "8 points <exceeded> cfl=2\n")
    return Board(paths, cases, TITLE, rehearsal=False, best_tracks=tracks)


@contextmanager
def dashboard(board):
    with open_pool(Site(workers={"cores": 1}), board.paths.pool) as pool, serve(pool.cluster, board):
        yield load_access(board.paths)


def address(access):
    return f"http://127.0.0.1:{access.port}/campaign?token={access.token}"


@pytest.mark.needs("chromium")
def test_any_of_453_cases_can_be_found_and_understood(board, tab):
    failed = board.cases[-2:]
    repaired = board.cases[-102:-99]
    search = tab.get_by_placeholder("Search")
    with dashboard(board) as access:
        tab.goto(address(access))
        for text in (TITLE, "All 453", "became unstable (2)", "Repaired after a blow-up: 3", "(<i>cfl</i>)"):
            see(tab, text)
        assert access.token not in tab.url

        tab.get_by_text(failed[0].storm, exact=True).click()
        for text in ("attempt 1: blow-up", "remedy: try another physics set", "8 points <exceeded> cfl=2"):
            see(tab, text)

        # The same cell of the table now holds another case.
        tab.get_by_text("Repaired 3").click()
        wait_for_storms(tab, [case.storm for case in repaired])
        tab.get_by_text(repaired[0].storm, exact=True).click()
        see(tab, "repair: time_step=108")
        wait_for(lambda: map_pixels(tab, COLOURS["done"]) > 200 and map_pixels(tab, "black") > 200, 10)
        tab.get_by_text("Back to all cases").click()
        see(tab, "Choose a case")
        tab.get_by_text(repaired[0].storm, exact=True).click()
        see(tab, "repair: time_step=108")
        tab.get_by_text("Back to all cases").click()

        tab.get_by_text("All 453").click()
        search.fill("jebi")
        see(tab, "<b>Jebi</b>")
        search.fill(failed[0].storm[:-1])
        see(tab, "All 11")
        tab.get_by_text("Storm", exact=True).click(click_count=2, delay=100)
        storms = sorted(
            (case.storm for case in board.cases if failed[0].storm[:-1] in case.storm), reverse=True
        )
        wait_for_storms(tab, storms)
        tab.get_by_text(failed[0].storm, exact=True).click()
        see(tab, f"{failed[0].key}: failed")
        start_afresh(board.paths.case(failed[0].key))
        see(tab, f"{failed[0].key}: pending")
        see(tab, "became unstable (1)")
        assert [row[1] for row in visible_rows(tab)] == storms
        wait_for(lambda: visible_rows(tab)[0][4] == "pending", 10)

        tab.set_viewport_size({"width": 700, "height": 900})
        see(tab, "Note")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 700
        wait_for(lambda: tab.locator("#map").bounding_box()["width"] > 650, 10)
        see(tab, "attempt 1: blow-up")
        tab.get_by_text("Back to all cases").click()
        land_pixels = wait_for(lambda: map_pixels(tab, "#E8E4DA"), 10)
        tab.locator("#map").hover()
        tab.mouse.wheel(0, -400)
        wait_for(lambda: map_pixels(tab, "#E8E4DA") < land_pixels / 2, 10)

        tab.set_viewport_size({"width": 1300, "height": 760})
        tab.get_by_role("link", name="Info").click()
        tab.get_by_role("link", name="Campaign").click()
        see(tab, TITLE)
    see(tab, "Restarting. The driver now checks the cases that were retried")


@contextmanager
def tunnel(local_port, remote_port):
    """Forward a loopback port, as `ssh -L` does, and yield it. The end of the block cuts every connection."""
    sockets = [socket.create_server(("127.0.0.1", local_port))]

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                near, _ = sockets[0].accept()
                far = socket.create_connection(("127.0.0.1", remote_port))
                sockets.extend([near, far])
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield sockets[0].getsockname()[1]
    finally:
        for connection in sockets:
            with connection, suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


@pytest.mark.needs("chromium")
def test_the_page_tells_of_a_broken_tunnel_and_of_a_halt(board, tab):
    with ExitStack() as later_tunnel, pytest.raises(UserError), dashboard(board) as access:
        with tunnel(0, access.port) as port:
            tab.goto(address(access._replace(port=port)))
            tab.get_by_placeholder("Search").fill("noru")
            tab.get_by_text("Noru").click()
            see(tab, "Noru from")
        see(tab, re.compile(r"Connection lost. What follows is as it was at \d\d:\d\d:\d\d"))
        assert tab.get_by_text(re.compile("connection (was )?lost", re.IGNORECASE)).count() == 1
        start_afresh(board.paths.case(board.cases[-1].key))
        later_tunnel.enter_context(tunnel(port, access.port))
        tab.get_by_text("Connection lost").wait_for(state="hidden")
        see(tab, "1 failed")
        see(tab, "Noru from")
        wait_for_storms(tab, ["S201707"])
        raise UserError("the <disk> is full")
    see(tab, "Halted. The driver says: the <disk> is full")
    # A search can no longer be cleared, so it must hide nothing.
    see(tab, board.cases[-2].storm)


def test_only_the_secret_opens_the_dashboard(board):
    def listening_ports():
        return {item.laddr.port for item in psutil.Process().net_connections() if item.status == "LISTEN"}

    with socket.create_server(("127.0.0.1", 0)) as other_server:
        earlier_access = DashboardAccess(other_server.getsockname()[1], "earlier")
        save_access(board.paths, earlier_access)
        with dashboard(board) as access, requests.Session() as session:
            session.trust_env = False
            root = f"http://127.0.0.1:{access.port}"
            pages = ["/status", "/info/main/workers.html", "/json/counts.json"]
            for page in [
                *pages,
                "/sitemap.json",
                "/campaign",
                "/campaign/ws",
                "/campaign?token=earlier",
                "/campaign?token=é",
            ]:
                assert session.get(root + page).status_code == 403, page
            assert 'href="campaign"' in session.get(f"{root}/status?token={access.token}").text
            for page in pages:
                assert session.get(root + page).ok, page
    assert stat.S_IMODE(board.paths.dashboard_access.stat().st_mode) == 0o600
    assert access.port not in listening_ports()


@pytest.mark.needs("chromium")
def test_the_page_follows_a_driver_that_is_stopped_and_started_again(project, tab):
    project.campaign_study(1, members=[{"name": "wet"}, {"name": "dry", "seed": 1}])
    project.site(rehearsal={"seconds_per_day": 600}, wrf={"ranks": 1}, workers={"cores": 2})
    driver = project.start("campaign", "run", "--rehearse")
    try:
        printed = next(line for line in driver.stderr if line.startswith("Dashboard"))
        tab.goto(re.search(r"http://\S+", printed)[0])
        see(tab, "its tracks are synthetic")
        see(tab, "2 running")
        time_to_go = re.compile(r"About (9|10|11) min to go, until \d\d:\d\d")
        see(tab, time_to_go)
        status = tcsys("campaign", "status", project.study_file, "--rehearse").stderr
        assert time_to_go.search(status)
        assert printed in status
        second_driver = tcsys("campaign", "run", project.study_file, "--rehearse", fails=True)
        assert "already has a driver" in second_driver.stderr
        workers = tab.request.get(tab.url.replace("campaign", "info/main/workers.html")).text()
        worker_page = re.search(r'href="\.\./(worker/[^"]+)"', workers)[1]
        tasks = tab.request.get(tab.url.replace("campaign", f"info/{worker_page}")).text()
        assert "wet synthetic" in tasks
        assert "dry synthetic" in tasks

        driver.send_signal(signal.SIGINT)
        _, messages = driver.communicate()
        assert "Traceback" not in messages, messages
        see(tab, "Stopped. The driver was interrupted")
        see(tab, "Cases: 2 pending.")

        project.site(rehearsal={"seconds_per_day": 8}, wrf={"ranks": 1}, workers={"cores": 2})
        driver = project.start("campaign", "run", "--rehearse")
        see(tab, "Running.")
        _, messages = driver.communicate()
        assert "Traceback" not in messages, messages
        see(tab, "Finished.")
        see(tab, "Cases: 2 done.")
        assert not tab.get_by_text("Connection lost").is_visible()
    finally:
        driver.terminate()
        driver.wait()
