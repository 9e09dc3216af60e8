"""Parallel, resumable downloads. A file gets its name only after its content has been checked.

This is written by hand because pooch does not resume, and does not fetch parts of a file.
"""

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
# If this many files fail before any has arrived, the rest are not tried.
_MAX_FAILURES_AT_START = 10
# Asking again may mend these, or an error of the server's. Any other refusal is final.
_TEMPORARY_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)

# The first byte, and the one after the last. An end of None is the end of the file.
HttpRange = tuple[int, int | None]
_WHOLE_FILE: list[HttpRange] = [(0, None)]


class Download(NamedTuple):
    """One file to download.

    urls: the first that gives the file is used.
    check: raises UserError if the file is not what it should be.
    select: chooses the parts to get from the text of the file's index, which is at its address plus `.idx` or `.inv`.
    """

    urls: Sequence[str]
    target: Path
    check: Callable[[Path], object]
    select: Callable[[str], list[HttpRange]] | None = None


class _DownloadFailure(Exception):
    """A file did not arrive. The text says why."""


def download_all(downloads: Sequence[Download], parallel: int) -> int:
    """Download the files, `parallel` at a time, and return how many there were.

    One file's failure does not stop the others, unless nothing works at all. UserError is raised at the end.
    """
    failures = []
    arrived_count = 0
    pool = ThreadPoolExecutor(parallel)
    try:
        with progress("downloading", len(downloads)) as advance:
            futures = [pool.submit(_download, download) for download in downloads]
            for future in as_completed(futures):
                try:
                    future.result()
                    arrived_count += 1
                except _DownloadFailure as failure:
                    failures.append(str(failure))
                advance(arrived_count)
                if len(failures) >= _MAX_FAILURES_AT_START and arrived_count == 0:
                    break
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:
        missing_count = len(downloads) - arrived_count
        raise UserError(f"{missing_count} of {len(downloads)} files did not arrive, such as {min(failures)}")
    return arrived_count


def _download(download: Download) -> None:
    """Try each address in turn. Raises _DownloadFailure if none gives the file."""
    partial_file = download.target.with_name(f".{download.target.name}.part")
    partial_file.parent.mkdir(parents=True, exist_ok=True)
    problems = []
    for url in download.urls:
        try:
            _download_from(url, download, partial_file)
        except _DownloadFailure as failure:
            problems.append(f"{url} ({failure})")
        else:
            partial_file.replace(download.target)
            _discard(partial_file)
            return
    raise _DownloadFailure(" or ".join(problems))


def _download_from(url: str, download: Download, partial_file: Path) -> None:
    """Complete and check `partial_file`, in a few tries. Raises _DownloadFailure with the last try's problem."""
    for earlier_tries in range(_TRIES):
        pause_s = earlier_tries**2 / 4
        time.sleep(pause_s)
        try:
            with requests.Session() as session:
                # Byte ranges count in the file as it is stored, so it must not be compressed on the way.
                session.headers["Accept-Encoding"] = "identity"
                _transfer(session, url, _wanted_ranges(session, url, download), partial_file)
            download.check(partial_file)
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else None
            problem = f"HTTP {status}" if status else type(error).__name__
            if status and _is_final_refusal(status):
                break
        except UserError as error:
            problem = str(error)
            _discard(partial_file)
        else:
            return
    raise _DownloadFailure(problem)


def _is_final_refusal(status: int) -> bool:
    return status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _TEMPORARY_REFUSALS


def _wanted_ranges(session: requests.Session, url: str, download: Download) -> list[HttpRange]:
    """The parts that `download` selects from the file's index, or the whole file if it has no index."""
    if download.select is None:
        return _WHOLE_FILE
    url_without_suffix = url.rpartition(".")[0]
    for index_url in (f"{url}.idx", f"{url}.inv", f"{url_without_suffix}.inv"):
        response = session.get(index_url, timeout=_TIMEOUT_S)
        if response.ok:
            return download.select(response.text)
        if response.status_code not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            response.raise_for_status()
    return _WHOLE_FILE


def _transfer(session: requests.Session, url: str, ranges: list[HttpRange], partial_file: Path) -> None:
    """Make `partial_file` hold the `ranges`, or the whole file if the server sends that, resuming if it can."""
    version = _stored_version(partial_file, url, ranges)
    if not version:
        # Nothing would show whether the rest is of the same file.
        _discard(partial_file)
    bytes_to_skip = partial_file.stat().st_size if version else 0
    for start, end in ranges:
        if end is not None and bytes_to_skip >= end - start:
            bytes_to_skip -= end - start
            continue
        headers = _range_headers(start + bytes_to_skip, end, version)
        with session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_S) as response:
            if bytes_to_skip and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                # An earlier try had already reached the end of the file.
                return
            response.raise_for_status()
            is_whole_file = response.status_code != HTTPStatus.PARTIAL_CONTENT
            if is_whole_file:
                _discard(partial_file)
            if not partial_file.exists():
                version = _served_version(response)
                request = _request_as_json(url, _WHOLE_FILE if is_whole_file else ranges)
                write_record(_origin_file(partial_file), {"request": request, "version": version})
            with partial_file.open("ab") as file:
                file.writelines(response.iter_content(_CHUNK_BYTES))
        if is_whole_file:
            return
        bytes_to_skip = 0


def _range_headers(start: int, end: int | None, version: str | None) -> dict[str, str]:
    """The headers that ask for these bytes. If the file is no longer at `version`, the server sends all of it."""
    if start == 0 and end is None:
        return {}
    last_byte = "" if end is None else end - 1
    headers = {"Range": f"bytes={start}-{last_byte}"}
    if version:
        headers["If-Range"] = version
    return headers


def _served_version(response: requests.Response) -> str | None:
    """What If-Range takes: a strong ETag, or else the file's date."""
    tag = response.headers.get("ETag", "")
    is_strong = tag.startswith('"')
    return tag if is_strong else response.headers.get("Last-Modified")


def _stored_version(partial_file: Path, url: str, ranges: list[HttpRange]) -> str | None:
    """The version of the file that `partial_file` is the beginning of, if it was begun for this same request."""
    origin = read_scratch_record(_origin_file(partial_file)) or {}
    if origin.get("request") != _request_as_json(url, ranges) or not partial_file.exists():
        return None
    return origin.get("version")


def _request_as_json(url: str, ranges: list[HttpRange]) -> list[object]:
    return [url, *(list(byte_range) for byte_range in ranges)]


def _origin_file(partial_file: Path) -> Path:
    """The record of what a partial file was taken from."""
    return partial_file.with_suffix(".origin")


def _discard(partial_file: Path) -> None:
    partial_file.unlink(missing_ok=True)
    _origin_file(partial_file).unlink(missing_ok=True)
