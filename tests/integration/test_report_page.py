"""The report's page in a browser, judged by what is visible."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from known_errors import moved, noisy_models, perfect_forecasts
from outcomes import AWKWARD_NAME, synthetic_outcome, turning_tracks, without_figures  # noqa: F401

from tcsys import write_report
from tcsys.study import results
from tcsys.study.paths import StudyPaths

pytestmark = pytest.mark.needs("chromium")
TRACKS = turning_tracks()
# A4, less the page's margins of 12 mm, in CSS pixels.
A4_WIDTH = int((210 - 24) / 25.4 * 96)
# The text of each visible cell of each table, but for those that reach past the window's edge.
VISIBLE_CELLS = """() => [...document.querySelectorAll("section[id]")].map(section =>
    [...section.querySelectorAll("td, th")]
        .filter(cell => cell.checkVisibility() && cell.getBoundingClientRect().right <= innerWidth)
        .map(cell => cell.innerText.replaceAll("\\n", " ")))"""


@pytest.fixture
def open_alone(browser):
    """Opens a copy of a page with no file beside it. The page must ask for nothing, and meet no error."""
    tab = browser.new_page(offline=True)
    asked = []
    errors = []
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("console", lambda message: errors.append(message.text))

    def open_page(path):
        tab.goto(Path(shutil.copy(path, "alone.html")).resolve().as_uri())
        return tab

    yield open_page
    assert [url for url in asked if not url.startswith("data:")] == [tab.url]
    assert not errors
    tab.close()


def assert_printing_loses_nothing(tab):
    tab.set_viewport_size({"width": 5000, "height": 900})
    on_screen = tab.evaluate(VISIBLE_CELLS)
    tab.set_viewport_size({"width": A4_WIDTH, "height": 900})
    tab.emulate_media(media="print")
    on_paper = tab.evaluate(VISIBLE_CELLS)
    assert len(on_screen) > 10
    assert list(map(set, on_paper)) == list(map(set, on_screen))
    # Chromium would shrink a wider page, and its type with it.
    assert tab.evaluate("document.documentElement.scrollWidth") <= A4_WIDTH
    assert tab.pdf(format="A4").startswith(b"%PDF")


def visible_rows(tab, section):
    return [row.split("\t") for row in tab.locator(f"{section} tbody tr:visible").all_inner_texts()]


def test_a_studys_page_needs_no_other_file_and_prints_whole(open_alone):
    study_paths = StudyPaths(Path("study"))
    results.write(synthetic_outcome(TRACKS, folds=2)._replace(title=AWKWARD_NAME), study_paths)
    tab = open_alone(study_paths.result("report.html"))
    assert tab.inner_text("h1") == AWKWARD_NAME
    assert tab.evaluate("[...document.images].filter(image => image.naturalWidth > 1000).length") == 12
    assert tab.locator("#part-1-errors .note").inner_text() == "Basis: synthetic."
    assert_printing_loses_nothing(tab)


def test_over_twenty_aids_print_whole_and_their_names_stay_in_view(open_alone, without_figures):
    aids = {"CLIP": 300} | {f"AID{number}": 100 + 10 * number for number in range(22)}
    write_report(noisy_models(TRACKS, (6, 12, 24, 36, 48, 72, 96, 120), **aids), TRACKS, "out")
    tab = open_alone("out/report.html")
    tab.set_viewport_size({"width": 700, "height": 900})
    table = tab.locator("#part-1-errors .scroll")
    name = table.get_by_text("AID21")
    left = name.bounding_box()["x"]
    assert table.evaluate("table => { table.scrollLeft = 5000; return table.scrollLeft }") > 100
    assert name.bounding_box()["x"] == pytest.approx(left, abs=1)
    assert_printing_loses_nothing(tab)


def test_two_models_are_compared_and_a_storm_is_found_by_name(open_alone, without_figures):
    name = "Noru</script><b>"
    tracks = TRACKS.assign(name=TRACKS["name"].mask(TRACKS["storm"] == "S201803", name))
    truth = perfect_forecasts(tracks)
    forecasts = [
        moved(truth, AWKWARD_NAME, 50),
        moved(truth, "far", (truth["storm"] == "S201803") * 240 + 100),
        moved(truth[truth["storm"] < "S2019"], "late", 80).assign(basis="hindcast"),
    ]
    write_report(pd.concat(forecasts), tracks, "out")
    tab = open_alone("out/report.html")

    unfair = tab.get_by_text("These two differ in basis")
    for first, second, sign in (("far", AWKWARD_NAME, ""), (AWKWARD_NAME, "far", "-")):
        tab.get_by_label("first model").select_option(first)
        tab.get_by_label("second model").select_option(second)
        ((lead, on_pair, pair_n, pair_storms, _, on_common, n, storms, _),) = visible_rows(tab, ".pair")
        assert [lead, pair_n, pair_storms, n, storms] == ["24 h", "576", "24", "384", "16"]
        assert (on_pair.split()[0], on_common.split()[0]) == (f"{sign}60.0", f"{sign}65.0")
        assert not unfair.is_visible()
    tab.get_by_label("second model").select_option("late")
    assert unfair.is_visible()

    tab.get_by_label("find a storm").fill("NORU")
    assert tab.inner_text(".storm h3").startswith(f"{name} S201803")
    assert [row[1] for row in visible_rows(tab, ".storm")] == ["50 (24)", "340 (24)", "80 (24)"]
    frame = tab.locator("svg").bounding_box()
    track = tab.locator("svg .observed").bounding_box()
    assert frame["x"] < track["x"] < track["x"] + track["width"] < frame["x"] + frame["width"]
    assert frame["y"] < track["y"] < track["y"] + frame["height"] / 3 < track["y"] + track["height"]
    lines = tab.locator("svg polyline").count()
    tab.get_by_role("checkbox", name="far").check()
    assert tab.locator("svg polyline").count() == lines + 6
    tab.get_by_label("find a storm").fill("no such storm")
    assert not tab.locator("svg").is_visible()
