"""Gather a result's tables and figures under headings, and show them on one HTML page that needs no other file."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from itertools import chain
from typing import NamedTuple

import jinja2

from tcsys.verify.bootstrap import MAX_INTERVAL_FACTOR, MIN_STORMS, RESAMPLES
from tcsys.verify.lead_errors import LeadErrors
from tcsys.verify.report import charts, error_maps, software, storms, study_tables, style, summaries, sweeps
from tcsys.verify.report.display import DisplayTable, escape_markdown
from tcsys.verify.report.explorer import explorer_data
from tcsys.verify.report.latex import latex_table
from tcsys.verify.report.opening import opening
from tcsys.verify.report.papers import PUBLISHED, paper_tables
from tcsys.verify.report.presentation import Presentation
from tcsys.verify.score_table import sample_warnings

# How many letters of a table fit across A4 at the size in page.html, and across a wide screen.
_PAPER_LETTERS = 112
_SCREEN_LETTERS = 150


class RenderedFigure(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes

    @property
    def data_url(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


class TablesAndFigures:
    """One result's part of a report.

    `sections` gives the tables and figures under each heading, and the names of page.html's controls. `subfolder` is
    theirs within tables/ and figures/: either nothing, or a name that ends in a slash.
    """

    def __init__(self, shown: Presentation, subfolder: str = "") -> None:
        result = shown.result
        inputs = result.inputs
        self._shown = shown
        self.subfolder = subfolder
        self.title = inputs.title
        self.footnote = self._shown.labels.note
        self.opening = opening(shown)
        self.explorer = explorer_data(shown)
        # The notes concern only the leads that the tables show.
        warnings = sample_warnings(result.scores[result.scores["lead"].isin(shown.leads)], result.rules)
        self.notes = [*inputs.notes, *warnings, *result.notes]
        self.provenance = ""
        if inputs.provenance:
            self.provenance = json.dumps(inputs.provenance, indent=2, default=str, ensure_ascii=False)
        self.headline_table = summaries.headline_table(self._shown)
        with style.styled():
            self.sections = {heading: items for heading, items in self._make_sections().items() if items}

    def files(self) -> dict[str, bytes]:
        """The contents of each table's and figure's files, by path."""
        contents = {}
        for item in chain.from_iterable(self.sections.values()):
            if isinstance(item, str):
                continue
            stem = f"{self.subfolder}{item.name}"
            if isinstance(item, RenderedFigure):
                contents[f"figures/{stem}.png"] = item.png
                contents[f"figures/{stem}.pdf"] = item.pdf
            else:
                contents[f"tables/{stem}.md"] = (
                    f"# {escape_markdown(item.title)}\n\n{item.markdown()}".encode()
                )
                contents[f"tables/{stem}.tex"] = latex_table(item).encode()
                contents[f"tables/{stem}.csv"] = item.csv().encode()
        return contents

    def markdown_summary(self) -> str:
        """The title, the opening, the headline table and the notes."""
        table = self.headline_table
        scores = f"{table.title}. {table.markdown()}" if table else "Nothing is scored yet.\n"
        notes = [f"- {escape_markdown(note)}" for note in self.notes]
        paragraphs = [f"{escape_markdown(paragraph)}\n" for paragraph in self.opening]
        return "\n".join([f"# {escape_markdown(self.title)}", "", *paragraphs, scores, *notes, ""])

    def _make_sections(self) -> dict[str, list[DisplayTable | RenderedFigure | str]]:
        shown = self._shown
        headline = [self.headline_table] if self.headline_table else []
        return {
            "Position error": [*headline, *self._draw(charts.error_by_lead), *self._draw(charts.ranking)],
            "Compare two models": [] if shown.result.differences is None else ["pair"],
            "Find a storm": ["storms"] if self.explorer else [],
            "Tracks": [*self._render(storms.storm_maps(shown)), *self._draw(error_maps.track_maps)],
            "Other scores": [*summaries.score_tables(shown)],
            "Latitude and longitude": [
                *self._draw(charts.forecast_against_observed),
                *self._draw(charts.mse_parts),
                *self._draw(error_maps.mse_maps),
                *summaries.coordinate_tables(shown),
            ],
            "Breakdowns": [
                *self._draw(charts.error_by_season),
                *self._draw(charts.error_by_group),
                *summaries.breakdown_tables(shown),
            ],
            "Samples": [*summaries.sample_tables(shown)],
            "The papers' tables": [*paper_tables(shown)],
            "What the models use": [*study_tables.importance_table(shown)],
            "Models and costs": [
                *study_tables.study_tables(shown),
                *self._render(sweeps.sweep_history(shown)),
                *self._render(sweeps.learning_curves(shown)),
            ],
        }

    def _draw(
        self, draw: Callable[[Presentation, LeadErrors], Iterator[style.Drawing]]
    ) -> list[RenderedFigure]:
        """The figures that `draw` makes of the headline sample, if there is one."""
        sample = self._shown.headline_sample
        return [] if sample is None else self._render(draw(self._shown, sample))

    def _render(self, drawings: Iterable[style.Drawing]) -> list[RenderedFigure]:
        figures = []
        for name, caption, figure in drawings:
            style.add_footnote(figure, self.footnote)
            png = style.render(figure, "png")
            pdf = style.render(figure, "pdf")
            figures.append(RenderedFigure(name=name, caption=caption, png=png, pdf=pdf))
        return figures


def render_page(title: str, parts: Sequence[TablesAndFigures], downloads: Sequence[str]) -> str:
    """The HTML page. `downloads` are the tidy tables' file names."""
    source = (files("tcsys.verify.report") / "page.html").read_text(encoding="utf-8")
    script = (files("tcsys.verify.report") / "page.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(source).render(
        title=title,
        parts=parts,
        downloads=downloads,
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        versions=", ".join(f"{name} {version}" for name, version in software.versions().items()),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        paper_letters=_PAPER_LETTERS,
        screen_letters=_SCREEN_LETTERS,
        published=PUBLISHED,
        resamples=RESAMPLES,
        min_storms=MIN_STORMS,
        max_interval_factor=MAX_INTERVAL_FACTOR,
    )
