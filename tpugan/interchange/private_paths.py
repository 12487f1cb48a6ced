"""Keeps the paths of the user's machines and buckets out of what is published. Only a path's last name stays."""

import os
import re
from collections.abc import Iterable
from typing import Any

_ELSEWHERE = r"~[\w.-]*/|[A-Za-z]:[\\/]|(?!hf:|https?:)[a-z][a-z0-9]+://"


def last_name(path: str) -> str:
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1]


class PrivatePaths:
    """A path starts with a bucket, a drive, a home, or a top folder of this machine or of a `known` path.

    So a text such as "/kernel" or "m/s" is left alone.
    """

    def __init__(self, known: Iterable[str | None]) -> None:
        tops = {*os.listdir(os.sep), *(path.split("/")[1] for path in known if path and path[0] == "/")}
        start = rf"{_ELSEWHERE}|/(?:{'|'.join(map(re.escape, sorted(tops)))})/"
        self._whole = re.compile(rf"(\w+:)?((?:{start}).*)", re.DOTALL)
        # Between quotes it may hold spaces. In a comment it ends at the first.
        self._in_code = re.compile(
            rf"""(?<=["'])(?:{start})[^"'{{\n]*|(?<![\w./:}})\]])(?:{start})[^"'{{\s]*""".encode()
        )

    def settings(self, value: Any) -> Any:
        """JSON without them. A path may follow a name and a colon, as in `resnet18:FILE`."""
        if isinstance(value, dict):
            return {key: self.settings(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.settings, value))
        if isinstance(value, str) and (path := self._whole.fullmatch(value)):
            return (path[1] or "") + last_name(path[2])
        return value

    def code(self, source: bytes) -> bytes:
        """Python's source without them. What follows a path's last slash stays, so the code still compiles."""
        return self._in_code.sub(lambda path: re.split(rb"[\\/]", path[0])[-1], source)
