"""Let only those who have the secret use a dashboard.

The printed address holds the secret as `token`. It is exchanged for a cookie, which Dask's own links then carry.
"""

from secrets import compare_digest
from typing import Any
from urllib.parse import urlencode
from weakref import WeakSet

from tornado.http1connection import HTTP1Connection
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.iostream import IOStream
from tornado.routing import Router
from tornado.web import Application, RequestHandler

from tcsys.campaign.driver_record import DashboardAccess


class Gate(Router):
    """Stands in front of all the routes of `application`, its websockets included."""

    def __init__(self, application: Application, access: DashboardAccess) -> None:
        self._application = application
        self._access = access
        self._entrance = Application(
            [(".*", _Entrance, {"access": access})], log_function=lambda handler: None
        )
        self._admitted: WeakSet[IOStream] = WeakSet()

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> HTTPMessageDelegate:
        cookie = request.cookies.get(_cookie_name(self._access))
        if cookie and _is_secret(cookie.value, self._access) and "token" not in request.query_arguments:
            assert isinstance(request.connection, HTTP1Connection)
            self._admitted.add(request.connection.stream)
            return self._application.find_handler(request, **kwargs)
        return self._entrance.find_handler(request, **kwargs)

    def close_admitted(self) -> None:
        """Close each connection that was let in. Those that became websockets are no longer the HTTP server's."""
        for stream in list(self._admitted):
            stream.close()


class _Entrance(RequestHandler):
    def initialize(self, access: DashboardAccess) -> None:
        self._access = access

    def get(self) -> None:
        if not _is_secret(self.get_query_argument("token", ""), self._access):
            self.set_status(403)
            self.write(
                "This dashboard needs its secret. Open the whole address that 'tcsys campaign status' prints."
            )
            return
        self.set_cookie(_cookie_name(self._access), self._access.token, httponly=True, samesite="Lax")
        # The secret leaves the address bar, where a screenshot would show it.
        arguments = {name: values for name, values in self.request.query_arguments.items() if name != "token"}
        self.redirect(f"{self.request.path}?{urlencode(arguments, doseq=True)}".removesuffix("?"))


def _cookie_name(access: DashboardAccess) -> str:
    # A browser shares cookies between a host's ports, and a user may watch several campaigns.
    return f"tcsys-{access.port}"


def _is_secret(text: str, access: DashboardAccess) -> bool:
    return compare_digest(text.encode(), access.token.encode())
