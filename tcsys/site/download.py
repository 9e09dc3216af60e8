"""Parallel, resumable downloads. A file gets its name only after its content has been checked."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import requests

from tcsys.console import progress
from tcsys.errors import UserError

_TRIES = 4
_TIMEOUT_S = 60
_CHUNK_BYTES = 2**16
_GIVE_UP_AFTER = 10


class Download(NamedTuple):
    """`check` raises UserError if the file is not what it should be."""

    url: str
    target: Path
    check: Callable[[Path], object]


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
            f"{len(downloads) - arrived} of {len(downloads)} files did not arrive, such as {min(failures)}. "
            "Run this again to resume; the addresses are under `downloads` in site.yaml"
        )
    return arrived


def _download(download: Download) -> str | None:
    """Return what went wrong, or None."""
    part = download.target.with_name(f".{download.target.name}.part")
    part.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(_TRIES):
        time.sleep(attempt**2 / 4)
        try:
            _transfer(download.url, part)
            download.check(part)
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else None
            problem = f"{download.url} ({f'HTTP {status}' if status else type(error).__name__})"
            if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                break
        except UserError as error:
            problem = f"{download.url} ({error})"
            part.unlink()
        else:
            part.replace(download.target)
            return None
    return problem


def _transfer(url: str, part: Path) -> None:
    have = part.stat().st_size if part.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_S) as response:
        if have and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        response.raise_for_status()
        with part.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
            file.writelines(response.iter_content(_CHUNK_BYTES))
