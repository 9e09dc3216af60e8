"""The report's page in a browser."""

import shutil
from pathlib import Path

import pytest
from outcomes import AWKWARD_NAME, synthetic_outcome, turning_tracks

from tcsys.study import results
from tcsys.study.paths import StudyPaths


@pytest.mark.needs("chromium")
def test_a_browser_shows_the_page_with_no_other_file():
    from playwright.sync_api import sync_playwright

    study_paths = StudyPaths(Path("study"))
    outcome = synthetic_outcome(turning_tracks(), folds=2)
    results.write(outcome._replace(title=AWKWARD_NAME), study_paths)
    address = Path(shutil.copy(study_paths.result("report.html"), ".")).resolve().as_uri()
    with sync_playwright() as playwright:
        options = {"executable_path": shutil.which("chromium"), "args": ["--disable-background-networking"]}
        tab = playwright.chromium.launch(**options).new_page(offline=True)
        asked = []
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto(address)
        assert tab.inner_text("h1") == AWKWARD_NAME
        assert tab.evaluate("[...document.images].filter(image => image.naturalWidth > 1000).length") == 10
    assert [url for url in asked if not url.startswith("data:")] == [address]
