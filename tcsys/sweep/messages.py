"""Messages from a job's nodes to the user. They travel as marked lines in the job's log, among all else there."""

import re
import socket
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["ok", "warning", "fault"]


class Message(NamedTuple):
    kind: Kind
    node: str
    text: str


def send(kind: Kind, text: str) -> None:
    """On a node, print a message of one line."""
    print(f"tcsys-{kind} {socket.gethostname()}: {text}", flush=True)


def read_messages(log: Path) -> list[Message]:
    """The messages that are in the log so far, in order."""
    log_text = log.read_text(encoding="utf-8", errors="replace")
    return [Message(*parts) for parts in re.findall(r"tcsys-(ok|warning|fault) (\S+): (.*)\n", log_text)]
