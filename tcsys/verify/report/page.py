"""One assessment as a chapter of tables and figures, and chapters as one HTML page that needs no other file."""

import base64
import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import NamedTuple

import jinja2

from tcsys.verify.assessment import Assessment
from tcsys.verify.basis import footnote
from tcsys.verify.bootstrap import LEAST_STORMS, RESAMPLES, WIDEST_FACTOR
from tcsys.verify.report import atlas, charts, software, style, summaries, sweeps
from tcsys.verify.report.display import Table, markdown_text
from tcsys.verify.report.papers import PUBLISHED, paper_tables


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


class Chapter:
    """`sections` gives the tables and pictures under each heading. `folder` is theirs within tables/ and figures/."""

    def __init__(self, assessment: Assessment, folder: str = "") -> None:
        self.assessment, self.folder = assessment, folder
        subject = assessment.subject
        self.title, self.basis = subject.title, footnote(assessment.rules.basis)
        self.notes = [*subject.notes, *assessment.cautions]
        self.provenance = json.dumps(subject.provenance, indent=2, default=str, ensure_ascii=False)
        self.headline = list(summaries.headline(assessment))
        focus = assessment.focus

        def scored(*draw: charts.Draw) -> list[Picture]:
            return (
                [] if focus is None else self._pictures(d for each in draw for d in each(assessment, focus))
            )

        with style.styled():
            sections: dict[str, list[Table | Picture]] = {
                "Position error": [*self.headline, *scored(charts.error_by_lead)],
                "Tracks": [*scored(atlas.track_maps)],
                "Other scores": [*summaries.score_tables(assessment)],
                "Latitude and longitude": [
                    *scored(charts.forecast_against_observed, charts.mse_parts, atlas.mse_maps),
                    *summaries.coordinate_tables(assessment),
                ],
                "Breakdowns": [
                    *scored(charts.error_by_season, charts.error_by_group),
                    *summaries.breakdown_tables(assessment),
                ],
                "Samples": [*summaries.sample_tables(assessment)],
                "The papers' tables": [*paper_tables(assessment)],
                "Models and costs": [
                    *summaries.study_tables(assessment),
                    *self._pictures(sweeps.sweep_history(assessment)),
                ],
            }
        self.sections = {heading: items for heading, items in sections.items() if items}

    def files(self) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for item in (item for items in self.sections.values() for item in items):
            if isinstance(item, Picture):
                found |= {
                    f"figures/{self.folder}{item.name}.{kind}": getattr(item, kind) for kind in ("png", "pdf")
                }
            else:
                forms = {
                    "md": f"# {markdown_text(item.title)}\n\n{item.markdown()}",
                    "tex": item.latex(),
                    "csv": item.csv(),
                }
                found |= {
                    f"tables/{self.folder}{item.name}.{kind}": text.encode() for kind, text in forms.items()
                }
        return found

    def markdown(self) -> str:
        """The headline table and the notes."""
        tables = [f"{table.title}. {table.markdown()}" for table in self.headline] or [
            "Nothing is scored yet.\n"
        ]
        notes = (f"- {markdown_text(note)}" for note in self.notes)
        return "\n".join([f"# {markdown_text(self.title)}", "", *tables, *notes, ""])

    def _pictures(self, drawings: Iterable[style.Drawing]) -> list[Picture]:
        pictures = []
        for name, caption, figure in drawings:
            style.add_footnote(figure, self.basis)
            pictures.append(
                Picture(name, caption, style.rendered(figure, "png"), style.rendered(figure, "pdf"))
            )
        return pictures


def html(title: str, chapters: Sequence[Chapter], downloads: Sequence[str]) -> str:
    source = (files("tcsys.verify.report") / "page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    ).from_string(source)
    return template.render(
        title=title,
        chapters=chapters,
        downloads=downloads,
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        versions=", ".join(map(" ".join, software.versions().items())),
        published=PUBLISHED,
        resamples=RESAMPLES,
        least_storms=LEAST_STORMS,
        widest_factor=WIDEST_FACTOR,
    )
