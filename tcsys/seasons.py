"""A range of seasons, as commands and study files write it."""

import re
from typing import NamedTuple


class Seasons(NamedTuple):
    """Both ends are included."""

    first: int
    last: int

    @classmethod
    def parse(cls, text: str) -> "Seasons":
        match = re.fullmatch(r"\s*(\d{4})(?:\s*[-\u2013]\s*(\d{4}))?\s*", text)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError(f"{text!r} is not a season or a range of seasons, such as 2018 or 1951-2017")
        return cls(int(match[1]), int(match[2] or match[1]))

    def __str__(self) -> str:
        return f"{self.first}-{self.last}" if self.first < self.last else str(self.first)
