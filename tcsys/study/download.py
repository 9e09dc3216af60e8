"""Parallel, resumable downloads. A file gets its name only after its content has been checked."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import requests

from tcsys.core.console import progress
from tcsys.core.errors import UserError
from tcsys.core.storage import read_scratch_record, write_record

_TRIES = 4
_TIMEOUT_S = 60
_CHUNK_BYTES = 2**16
_GIVE_UP_AFTER = 10
# Asking again may mend these. Any other refusal is final.
_PASSING_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)

# The start and end of some bytes. An end of None is the file's.
ByteRange = tuple[int, int | None]
_WHOLE: list[ByteRange] = [(0, None)]


class Download(NamedTuple):
    """The first of `urls` that gives the file is used.

    check: raises UserError if the file is not what it should be.
    select: chooses the parts to get from the text of the file's index, which is at its address plus `.idx` or `.inv`.
    """

    urls: Sequence[str]
    target: Path
    check: Callable[[Path], object]
    select: Callable[[str], list[ByteRange]] | None = None


def download_all(downloads: Sequence[Download], parallel: int) -> int:
    """One file's failure does not stop the others, unless nothing works at all."""
    failures, arrived = [], 0
    pool = ThreadPoolExecutor(parallel)
    try:
        with progress("downloading", len(downloads)) as advance:
            for done in as_completed([pool.submit(_download, each) for each in downloads]):
                if problem := done.result():
                    failures.append(problem)
                else:
                    arrived += 1
                advance(arrived)
                if len(failures) >= _GIVE_UP_AFTER and not arrived:
                    break
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:
        raise UserError(
            f"{len(downloads) - arrived} of {len(downloads)} files did not arrive, such as {min(failures)}"
        )
    return arrived


def _download(download: Download) -> str | None:
    """Return what went wrong, or None."""
    part = download.target.with_name(f".{download.target.name}.part")
    part.parent.mkdir(parents=True, exist_ok=True)
    problems = []
    for url in download.urls:
        for attempt in range(_TRIES):
            time.sleep(attempt**2 / 4)
            try:
                with requests.Session() as session:
                    session.headers["Accept-Encoding"] = "identity"
                    _transfer(session, url, _wanted(session, url, download), part)
                download.check(part)
            except requests.RequestException as error:
                status = error.response.status_code if error.response is not None else None
                problem = f"HTTP {status}" if status else type(error).__name__
                if status and status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _PASSING_REFUSALS:
                    break
            except UserError as error:
                problem = str(error)
                _discard(part)
            else:
                part.replace(download.target)
                _discard(part)
                return None
        problems.append(f"{url} ({problem})")
    return " or ".join(problems)


def _wanted(session: requests.Session, url: str, download: Download) -> list[ByteRange]:
    if download.select:
        for address in (f"{url}.idx", f"{url}.inv", f"{url.rpartition('.')[0]}.inv"):
            response = session.get(address, timeout=_TIMEOUT_S)
            if response.ok:
                return download.select(response.text)
            if response.status_code not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
                response.raise_for_status()
    return _WHOLE


def _transfer(session: requests.Session, url: str, ranges: list[ByteRange], part: Path) -> None:
    """Make `part` hold the `ranges`, or the whole file if the server sends that. It carries on from what is there."""
    request = [url, *map(list, ranges)]
    origin = read_scratch_record(_origin(part)) or {}
    version = origin.get("version") if origin.get("request") == request and part.exists() else None
    if not version:
        # Nothing would show whether the rest is of the same file.
        _discard(part)
    have = part.stat().st_size if version else 0
    for start, end in ranges:
        if end is not None and have >= end - start:
            have -= end - start
            continue
        headers = {}
        if (start + have, end) != (0, None):
            headers["Range"] = f"bytes={start + have}-{'' if end is None else end - 1}"
            if version:
                headers["If-Range"] = version
        with session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_S) as response:
            if have and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return
            response.raise_for_status()
            whole = response.status_code != HTTPStatus.PARTIAL_CONTENT
            if whole:
                _discard(part)
            if not part.exists():
                version = _version(response)
                held = [url, *map(list, _WHOLE)] if whole else request
                write_record(_origin(part), {"request": held, "version": version})
            with part.open("ab") as file:
                file.writelines(response.iter_content(_CHUNK_BYTES))
        if whole:
            return
        have = 0


def _version(response: requests.Response) -> str | None:
    """What If-Range takes: a strong tag, or else the file's date."""
    tag = response.headers.get("ETag", "")
    return tag if tag.startswith('"') else response.headers.get("Last-Modified")


def _origin(part: Path) -> Path:
    """The record of what a partial file was taken from."""
    return part.with_suffix(".origin")


def _discard(part: Path) -> None:
    part.unlink(missing_ok=True)
    _origin(part).unlink(missing_ok=True)
