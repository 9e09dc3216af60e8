"""The page's table of all the cases, with its search box and its buttons for each state."""

from collections.abc import Mapping

from bokeh.layouts import column
from bokeh.models import (
    CDSView,
    ColumnDataSource,
    CustomJS,
    DataTable,
    IndexFilter,
    RadioButtonGroup,
    StringFormatter,
    TableColumn,
    TextInput,
)
from bokeh.transform import factor_cmap

from tcsys.campaign.dashboard.board import COLOURS
from tcsys.campaign.state import CaseState
from tcsys.campaign.status import PlannedCase, States

# The columns, with their relative widths.
_WIDTHS = {
    "Name": 85,
    "Storm": 108,
    "Start": 114,
    "Member": 65,
    "State": 68,
    "Hour": 42,
    "Tries": 42,
    "Note": 190,
}
_GROUPS = ("all", "failed", "repaired", "running", "pending", "done")
# The order of the rows when the page opens. They then stay in place, so that none moves from under the pointer.
_FIRST_ORDER = ("failed", "running", "done", "pending")


class CaseTable:
    """`cases` are in the order of the rows of `source`. Searching and sorting do not change that order."""

    def __init__(self, states: States, storm_names: Mapping[str, str], search: str) -> None:
        self.cases = sorted(states, key=lambda case: _FIRST_ORDER.index(states[case].state))
        self._states = states
        self._storm_names = storm_names
        self._rows = [self._row(case) for case in self.cases]
        self.source = ColumnDataSource({name: [row[name] for row in self._rows] for name in _WIDTHS})
        self.search = TextInput(
            value=search,
            value_input=search,
            placeholder="Search by name, storm, date, member or cause",
            sizing_mode="stretch_width",
        )
        self._group_buttons = RadioButtonGroup(labels=list(_GROUPS), active=0, sizing_mode="stretch_width")
        self._view = CDSView(filter=IndexFilter())
        # Bokeh draws a patched table again only if that changes which rows it shows.
        self.source.js_on_change("patching", CustomJS(args={"view": self._view}, code="view.change.emit()"))
        self.search.on_change("value_input", lambda attr, old, new: self._filter())
        self._group_buttons.on_change("active", lambda attr, old, new: self._filter())
        self.root = column(self.search, self._group_buttons, self._make_table(), sizing_mode="stretch_both")

    def show(self, states: States) -> None:
        """Send the browser only the cells that changed, which leaves its sorting, scrolling and choice alone."""
        earlier_states = self._states
        self._states = states
        patches: dict[str, list[tuple[int, object]]] = {}
        for index, case in enumerate(self.cases):
            if states[case] is earlier_states[case]:
                continue
            row = self._row(case)
            for name, value in row.items():
                if value != self._rows[index][name]:
                    patches.setdefault(name, []).append((index, value))
            self._rows[index] = row
        if patches:
            self.source.patch(patches)
        self._filter()

    def freeze(self) -> None:
        """Show every case, and remove the controls, which cannot work once the driver has gone."""
        self.search.visible = False
        self._group_buttons.visible = False
        self._view.filter.indices = None

    def _make_table(self) -> DataTable:
        state_colours = factor_cmap("State", list(COLOURS.values()), list(COLOURS))
        formatters = {"State": StringFormatter(font_style="bold", text_color=state_colours)}
        columns = [
            TableColumn(
                field=name, title=name, width=width, formatter=formatters.get(name, StringFormatter())
            )
            for name, width in _WIDTHS.items()
        ]
        return DataTable(
            source=self.source,
            view=self._view,
            columns=columns,
            index_position=None,
            reorderable=False,
            scroll_to_selection=False,
            sizing_mode="stretch_both",
        )

    def _row(self, case: PlannedCase) -> dict[str, object]:
        state = self._states[case]
        return {
            "Name": self._storm_names.get(case.storm, ""),
            "Storm": case.storm,
            "Start": case.start,
            "Member": case.member,
            "State": state.state,
            "Hour": int(state.hour),
            "Tries": len(state.attempts),
            "Note": _note(state),
        }

    def _filter(self) -> None:
        """Count the cases that have all the searched words, by group, and show those of the chosen group."""
        words = self.search.value_input.casefold().split()
        rows_by_group: dict[str, list[int]] = {group: [] for group in _GROUPS}
        for index, case in enumerate(self.cases):
            text = " ".join([case.key, *map(str, self._rows[index].values())]).casefold() if words else ""
            if all(word in text for word in words):
                state = self._states[case]
                rows_by_group["all"].append(index)
                rows_by_group[state.state].append(index)
                if state.is_repaired:
                    rows_by_group["repaired"].append(index)
        self._group_buttons.labels = [f"{group.title()} {len(rows)}" for group, rows in rows_by_group.items()]
        self._view.filter.indices = rows_by_group[_GROUPS[self._group_buttons.active]]


def _note(state: CaseState) -> str:
    """Say why a case failed, or else its stage, its repair and why its track ended early."""
    if state.state == "failed":
        return state.reason
    parts = []
    if state.state == "running" and state.stage:
        parts.append(state.stage)
    if state.is_repaired:
        parts.append(f"repaired: {state.repair}")
    if state.track and state.track.ended:
        parts.append(f"track ends: {state.track.ending}")
    return "; ".join(parts)
