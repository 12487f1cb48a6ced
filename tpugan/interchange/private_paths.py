"""Keeps the paths of the user's machines and buckets out of what is published. Only a path's last name stays."""

import os
import re
from collections.abc import Iterable
from typing import Any

# A home, a parent, a drive, a network share and a bucket. In code, a backslash may also begin an escape.
_ELSEWHERE = (
    r"~[\w.-]*/|\.\./|[A-Z]:(?:/|\\\\|\\[\w ]{2,}\\)|\\\\+[\w.-]{2,}\\|(?!hf:|https?:)[a-z][a-z0-9]+://"
)
_THE_SAME_EVERYWHERE = {"dev", "proc", "sys"}
_A_HOME = re.compile(r"(/home|/Users|[A-Z]:[\\/]+Users)[\\/]+[^\\/]+[\\/]*")


def last_name(path: str) -> str:
    """That of a home would be its user's."""
    return "home" if _A_HOME.fullmatch(path) else re.split(r"[\\/]", path.rstrip("\\/"))[-1]


class PrivatePaths:
    """An absolute path counts if its top folder is one of this machine's, or that of a `known` path.

    So a text such as "/kernel" or "m/s" is left alone. `cut` lists those that were found in texts.
    """

    def __init__(self, known: Iterable[str | None]) -> None:
        tops = {*os.listdir(os.sep), *(path.split("/")[1] for path in known if path and path[0] == "/")}
        start = rf"{_ELSEWHERE}|/(?:{'|'.join(map(re.escape, sorted(tops - _THE_SAME_EVERYWHERE)))})/"
        self._setting = re.compile(rf"([\w.]+[:=])??((?:{start}).*)", re.DOTALL)
        # Between quotes it may hold spaces. In a comment it ends at the first.
        self._in_text = re.compile(
            rf"""(?<=["'])(?:{start})[^"'\n]*|(?<![\w./\\:}})\]])(?:{start})[^"'\s]*"""
        )
        self.cut: list[str] = []

    def settings(self, value: Any) -> Any:
        """JSON without them. A path may follow a name, as in `resnet18:FILE` or `data.source=FOLDER`."""
        if isinstance(value, dict):
            return {key: self.settings(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.settings, value))
        if isinstance(value, str) and (path := self._setting.fullmatch(value)):
            return (path[1] or "") + last_name(path[2])
        return value

    def text(self, text: str) -> str:
        self.cut += self._in_text.findall(text)
        return self._in_text.sub(lambda path: last_name(path[0]), text)

    def code(self, source: bytes) -> bytes:
        return self.text(source.decode(errors="surrogateescape")).encode(errors="surrogateescape")
