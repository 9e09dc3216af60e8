"""The campaign's page, as one browser has it open. page.html lays it out, and watches its connection."""

import asyncio
import threading
from collections import Counter
from collections.abc import Mapping
from html import escape
from importlib.resources import files

from bokeh.document import Document
from bokeh.layouts import column
from bokeh.models import Button, CustomJS, Div

# Dask documents no way to add a page, so this uses its theme and its templates directly.
# pyproject.toml bounds Dask's version for that reason.
from distributed.dashboard.components.scheduler import BOKEH_THEME, env

from tcsys.campaign import status
from tcsys.campaign.dashboard.board import COLOURS, Board, Snapshot
from tcsys.campaign.dashboard.case_table import CaseTable
from tcsys.campaign.dashboard.track_map import TrackMap
from tcsys.campaign.state import CaseState
from tcsys.campaign.status import PlannedCase
from tcsys.wrf.diagnosis import CAUSES

_REFRESH_MS = 2000
_TEMPLATE = env.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
_HINT = "Choose a case in the table to see its attempts, its log and its track."
_LAST_HINT = "Without a driver, use <code>tcsys campaign logs</code> to see a case's attempts and its log."


class CampaignPage:
    """Fills a browser's `document`, and keeps it up to date.

    The address may hold a `search` and the key of a `case`, so both survive a reload. `has_shown_ending` is set once
    the browser has confirmed that it shows how the driver ended.
    """

    def __init__(self, board: Board, document: Document, template_variables: Mapping[str, object]) -> None:
        self.has_shown_ending = threading.Event()
        self._board = board
        self._snapshot = board.read()
        self._chosen_case: PlannedCase | None = None
        self._mapped_state: CaseState | None = None
        arguments = {
            name: values[0].decode(errors="replace")
            for name, values in document.session_context.request.arguments.items()
        }
        self._table = CaseTable(self._snapshot.states, board.storm_names, arguments.get("search", ""))
        self._map = TrackMap(self._table.cases, board.storm_names)
        self._header = _text_block()
        self._details = _text_block()
        self._back_button = Button(label="Back to all cases")
        self._connect(document)
        keys = [case.key for case in self._table.cases]
        if arguments.get("case") in keys:
            self._table.source.selected.indices = [keys.index(arguments["case"])]
        self._show(self._snapshot)

        details = column(self._details, sizing_mode="stretch_width")
        roots = {
            "header": self._header,
            "table": self._table.root,
            "map": self._map.root,
            "back": self._back_button,
            "details": details,
        }
        for name, root in roots.items():
            root.name = name
            document.add_root(root)
        document.title = board.title
        document.template = _TEMPLATE
        document.template_variables.update(template_variables, first_update=self._header.tags[0])
        document.theme = BOKEH_THEME
        # From version 3.8, Bokeh tries a few times to reconnect, and says so under Dask's bar. page.html does both.
        if hasattr(document, "config"):
            document.config.update(reconnect_session=False, notify_connection_status=False)
        document.add_periodic_callback(self._refresh, _REFRESH_MS)

    def _connect(self, document: Document) -> None:
        """Set what each of the user's actions does, and call the functions that page.html defines."""
        self._table.source.selected.on_change("indices", lambda attr, old, new: self._choose(new))
        self._back_button.on_click(self._go_back)
        self._table.search.js_on_change(
            "value_input", CustomJS(code="remember('search', cb_obj.value_input)")
        )
        self._details.js_on_change(
            "tags",
            CustomJS(args={"map": self._map.root}, code="remember('case', cb_obj.tags[0]); map.reset.emit()"),
        )
        # The header's tags carry each update's time to the browser, which confirms the last in the button's tags.
        confirm = "if (noteUpdate(...cb_obj.tags)) receipt.tags = ['shown']"
        self._header.js_on_change("tags", CustomJS(args={"receipt": self._back_button}, code=confirm))
        self._back_button.on_change("tags", lambda attr, old, new: self.has_shown_ending.set())
        document.js_on_event("connection_lost", CustomJS(code="noteClosed()"))

    async def _refresh(self) -> None:
        # This runs in the event loop of Dask's scheduler, which a slow disk must not hold up.
        self._show(await asyncio.to_thread(self._board.read))

    def _show(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._table.show(snapshot.states)
        self._map.update(snapshot.states)
        self._show_chosen_case()
        if snapshot.ending:
            self._table.freeze()
        updated = f"{snapshot.time.astimezone():%H:%M:%S %Z on %a %d %b}"
        self._header.text = _header(self._board, snapshot, updated)
        self._header.tags = [updated, snapshot.ending is not None]

    def _choose(self, rows: list[int]) -> None:
        # The table drops its choice when a search hides that row, but the case stays in view.
        if rows:
            self._chosen_case = self._table.cases[rows[-1]]
            self._mapped_state = None
            self._table.source.selected.indices = rows[-1:]
            self._show_chosen_case()

    def _go_back(self) -> None:
        self._chosen_case = None
        self._table.source.selected.indices = []
        self._map.show_all()
        self._show_chosen_case()

    def _show_chosen_case(self) -> None:
        case = self._chosen_case
        has_ended = self._snapshot.ending is not None
        self._back_button.visible = case is not None and not has_ended
        if not case:
            self._details.update(text=_LAST_HINT if has_ended else _HINT, tags=[""])
            return
        state = self._snapshot.states[case]
        if not self._mapped_state or state.track != self._mapped_state.track:
            self._map.show_case(case, state, self._board.best_track(case.storm))
            self._mapped_state = state
        self._details.update(text=_details(self._board, case, state), tags=[case.key])


def _text_block() -> Div:
    # Otherwise Bokeh would typeset whatever a log or a title has between dollar signs.
    return Div(sizing_mode="stretch_width", disable_math=True, stylesheets=[".bk-clearfix {width: 100%}"])


def _header(board: Board, snapshot: Snapshot, updated: str) -> str:
    rehearsal = "<div>Rehearsal: a stand-in replaces WRF, and its tracks are synthetic.</div>"
    title = f'<h2 style="margin:0">{escape(board.title)}</h2>{rehearsal if board.rehearsal else ""}'
    if ending := snapshot.ending:
        colour = COLOURS["failed" if ending.kind in ("Stopped", "Halted") else "done"]
        phase = f'<b style="color:{colour}">{ending.kind}.</b> {escape(ending.reason)}'
    else:
        phase = f'<b style="color:{COLOURS["running"]}">Running.</b> {snapshot.time_to_go}'
    causes = Counter(state.cause for state in snapshot.states.values() if state.state == "failed")
    failures = "; ".join(f"{CAUSES[cause].meaning} ({count})" for cause, count in causes.most_common())
    segments = "".join(
        f'<div style="flex:{count};min-width:3px;background:{COLOURS[name]}"></div>'
        for name, count in status.count_by_state(snapshot.states).items()
    )
    return (
        f'{title}<p style="font-size:16px;margin:6px 0">{phase}</p>'
        f'<div style="display:flex;height:14px">{segments}</div>'
        f'<p style="margin:6px 0 0">{escape(status.summary(snapshot.states))} Updated at {updated}.'
        f"{'<br>Failed because ' + escape(failures) + '.' if failures else ''}</p>"
    )


def _details(board: Board, case: PlannedCase, state: CaseState) -> str:
    name = board.storm_names.get(case.storm, case.storm)
    heading = f"{name} from {case.start}, {case.member}: hour {int(state.hour)} of {case.hours}"
    history = "\n".join(status.describe_case(case, state))
    logs = "\n".join(status.log_endings(board.paths, case, state))
    wrapped = "white-space:pre-wrap;overflow-wrap:anywhere"
    return (
        f'<h3 style="margin:0 0 4px">{escape(heading)}</h3><div style="{wrapped}">{escape(history)}</div>'
        f'<pre style="{wrapped};font-size:11px">{escape(logs)}</pre>'
    )
