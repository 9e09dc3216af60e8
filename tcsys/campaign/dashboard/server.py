"""Add the campaign's page and the gate to the web server of a running Dask scheduler.

Dask documents no way to do either, so this uses its scheduler's `http_server` and `http_application`, its table of
links and its templates directly. pyproject.toml bounds Dask's version for that reason.
"""

import re
import secrets
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.resources import files

from bokeh.document import Document
from distributed import Scheduler, SpecCluster
from distributed.dashboard.core import BokehApplication
from distributed.dashboard.scheduler import template_variables
from tornado.ioloop import IOLoop
from tornado.template import DictLoader
from tornado.web import RequestHandler

from tcsys.campaign.dashboard.board import Board, Ending
from tcsys.campaign.dashboard.gate import Gate
from tcsys.campaign.dashboard.page import CampaignPage
from tcsys.campaign.driver_record import DashboardAccess, load_access, save_access
from tcsys.core.errors import UserError

# The longest that a driver waits for its open pages to show how it ended.
_LAST_UPDATE_S = 6
_CARRY_ON = "This page comes back when the campaign is run again."
_INFO_STYLE = "<style>body {font-family: sans-serif} td, th {padding: 2px 8px; text-align: left}</style>"


@contextmanager
def serve(cluster: SpecCluster, board: Board) -> Iterator[int]:
    """Serve the page for the length of the block, and yield its port. Open pages are told how the block ended."""
    assert cluster.scheduler
    server = _Server(cluster.scheduler, board)
    access = cluster.sync(server.start, load_access(board.paths))
    try:
        save_access(board.paths, access)
        yield access.port
        board.ending = Ending("Finished", "Every case has ended.")
    except KeyboardInterrupt:
        board.ending = Ending("Stopped", f"The driver was interrupted, or its job ended. {_CARRY_ON}")
        raise
    except Exception as error:
        if board.paths.cancel_request.exists():
            board.ending = Ending("Stopped", f"The campaign was cancelled. {_CARRY_ON}")
        else:
            reason = str(error) if isinstance(error, UserError) else repr(error)
            board.ending = Ending("Halted", f"The driver says: {reason}.")
        raise
    finally:
        server.wait_for_pages()
        cluster.sync(server.stop)


class _Server:
    """`start` and `stop` must run in the scheduler's event loop."""

    def __init__(self, scheduler: Scheduler, board: Board) -> None:
        self._scheduler = scheduler
        self._board = board
        self._pages: set[CampaignPage] = set()

    async def start(self, earlier_access: DashboardAccess | None) -> DashboardAccess:
        """Start serving, at the earlier driver's port and with its secret if that port is free."""
        http_server = self._scheduler.http_server
        application = self._scheduler.http_application
        access = DashboardAccess(port=self._scheduler.service_ports["dashboard"], token=secrets.token_hex(16))
        if earlier_access:
            with suppress(OSError):
                listener = socket.create_server(("127.0.0.1", earlier_access.port))
                listener.setblocking(False)
                http_server.add_socket(listener)
                access = earlier_access
        self._gate = Gate(application, access)
        http_server.request_callback = self._gate

        variables = template_variables(self._scheduler)
        # Dask's pages share this list, so each of them gains the link.
        variables["pages"].insert(0, "campaign")
        application.settings["template_loader"] = _info_templates()
        application.add_handlers(".*", [("/campaign/alive", _Alive, {"board": self._board})])
        page_application = BokehApplication({"/campaign": self._open_page}, self._scheduler, "", variables)
        application.add_application(page_application)
        page_application.initialize(IOLoop.current())
        page_application.start()
        return access

    def wait_for_pages(self) -> None:
        deadline = time.monotonic() + _LAST_UPDATE_S
        while time.monotonic() < deadline:
            if all(page.has_shown_ending.is_set() for page in self._pages.copy()):
                return
            time.sleep(0.05)

    async def stop(self) -> None:
        # Dask leaves connections open, and a browser that used one again would wait for ever for the next driver.
        self._scheduler.http_server.stop()
        await self._scheduler.http_server.close_all_connections()
        # Bokeh logs an error for each websocket that is still open when Dask stops it.
        self._gate.close_admitted()

    def _open_page(self, scheduler: Scheduler, variables: Mapping[str, object], document: Document) -> None:
        page = CampaignPage(self._board, document, variables)
        self._pages.add(page)
        document.on_session_destroyed(lambda context: self._pages.discard(page))


class _Alive(RequestHandler):
    """Tells a page that has lost its driver whether it is worth reloading."""

    def initialize(self, board: Board) -> None:
        self._board = board

    def get(self) -> None:
        self.set_status(410 if self._board.ending else 204)


def _info_templates() -> DictLoader:
    """Return the templates of Dask's Info pages, with a link to the campaign and no stylesheet from the internet."""
    folder = files("distributed.http") / "templates"
    templates = {
        file.name: file.read_text("utf-8") for file in folder.iterdir() if file.name.endswith(".html")
    }
    frame = re.sub(r'<link [^>]*href="https?://[^>]*>', _INFO_STYLE, templates["main.html"])
    templates["main.html"] = frame.replace("<body>", '<body><p><a href="/campaign">Campaign</a></p>')
    return DictLoader(templates)
