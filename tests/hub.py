"""Hugging Face on loopback, for models and data sets. The fixture `hub` gives one to the hub's real client."""

import contextlib
import hashlib
import http.server
import json
import re
import threading
import urllib.parse
from pathlib import Path

from huggingface_hub import constants

_FILE = re.compile(r"/(?:(dataset)s/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
_API = re.compile(r"/api/(?:(dataset)|model)s/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)/?(.*))?")


class Hub:
    """`requests` lists each method and path. The next requests for files fail with the statuses in `failures`."""

    def __init__(self):
        self.requests, self.failures, self.repositories = [], [], {}

    def add(self, repository, content, kind="model", revision="main"):
        """Commits a folder, or a dict of bytes by path, as a "model" or a "dataset". Returns the commit."""
        if not isinstance(content, dict):
            paths = filter(Path.is_file, Path(content).rglob("*"))
            content = {path.relative_to(content).as_posix(): path.read_bytes() for path in paths}
        commit = _hash(repr(sorted((name, _hash(x)) for name, x in content.items())).encode())
        revisions = self.repositories.setdefault((kind, repository), {})
        revisions[revision] = revisions[commit] = commit, content
        return commit

    def answer(self, path):
        """The status, headers and body."""
        address = urllib.parse.urlsplit(path)
        if file := _FILE.fullmatch(address.path):
            (kind, repository, revision, name), call = file.groups(), "resolve"
            if self.failures:
                return self.failures.pop(0), {}, b""
        elif api := _API.fullmatch(address.path):
            kind, repository, call, revision, name = api.groups()
        else:
            return 404, {}, b""
        revision, name = urllib.parse.unquote(revision or "main"), urllib.parse.unquote(name or "")
        if (revisions := self.repositories.get((kind or "model", repository))) is None:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if revision not in revisions:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit, content = revisions[revision]
        if call == "resolve" and name not in content:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        if call == "resolve":
            return 200, {"X-Repo-Commit": commit, "ETag": f'"{_hash(content[name])}"'}, content[name]
        if call == "tree":
            listed = _tree(content, name, "recursive=true" in address.query.lower())
        else:
            siblings = [{"rfilename": path, "size": len(x)} for path, x in content.items()]
            listed = {"id": repository, "sha": commit, "siblings": siblings}
        return 200, {"Content-Type": "application/json"}, json.dumps(listed).encode()


def _hash(content):
    return hashlib.sha1(content).hexdigest()


def _tree(content, folder, is_recursive):
    entries = {}
    for path, x in content.items():
        entries[Path(path)] = {"type": "file", "size": len(x), "oid": _hash(x)}
        entries |= {parent: {"type": "directory", "oid": "0" * 40} for parent in Path(path).parents[:-1]}
    return [
        {"path": path.as_posix(), **entry}
        for path, entry in entries.items()
        if Path(folder) in (path.parents if is_recursive else [path.parent])
    ]


@contextlib.contextmanager
def serving(monkeypatch, cache):
    """Points this process and those that it starts at a new `Hub`, with an empty cache."""
    hub = Hub()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append((self.command, self.path))
            status, headers, body = hub.answer(self.path)
            self.send_response(status)
            for header in {**headers, "Content-Length": len(body)}.items():
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        assert template.startswith(address)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        # The client behind functions such as `list_repo_files` is made on import.
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        environment = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(cache)}
        for name, value in {**environment, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        try:
            yield hub
        finally:
            server.shutdown()
