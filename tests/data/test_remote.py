"""Downloads that break, and buckets that count their requests."""

import collections
import http.server
import threading

import pytest
import tensorflow as tf

from tpugan import UserError, files
from tpugan.data import Data, sources
from tpugan.data.downloads import download

CONTENT = bytes(range(256)) * 40


@pytest.fixture
def server(monkeypatch):
    """Sends as many bytes as the next of its `allowances`, and notes where each request began."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.takes_ranges else 0
            server.starts.append(start)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(CONTENT) - start))
            self.end_headers()
            self.wfile.write(CONTENT[start:][: server.allowances.pop(0)])

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.starts, server.takes_ranges = f"http://127.0.0.1:{server.server_port}/a", [], True
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_broken_download_goes_on_at_once_and_in_the_next_call(server):
    server.allowances = [3000, 2000, 0, None]
    with pytest.raises(UserError, match="Could not download"):
        download(server.url, "a", "")
    assert download(server.url, "a", "") == CONTENT
    assert server.starts == [0, 3000, 5000, 5000]


def test_a_server_that_ignores_the_range_gives_the_same_file(server):
    server.allowances, server.takes_ranges = [3000, None], False
    assert download(server.url, "a", "") == CONTENT


@pytest.mark.parametrize("source", ["", "/list.txt"])
def test_listing_a_bucket_takes_no_request_for_each_file(source, tmp_path, png, monkeypatch):
    requests = collections.Counter()
    for count in (16, 160):
        names = [f"{number % 2}/{number}.png" for number in range(count)]
        for name, content in {**dict.fromkeys(names, png(0)), "list.txt": "\n".join(names).encode()}.items():
            files.write_bytes(f"ram://{tmp_path.name}{count}/{name}", content)
        with monkeypatch.context() as patch:
            for call in ("stat", "isdir", "exists", "listdir"):
                real = getattr(tf.io.gfile, call)
                patch.setattr(
                    tf.io.gfile, call, lambda path, real=real, n=count: requests.update([n]) or real(path)
                )
            sources.find(Data(f"ram://{tmp_path.name}{count}{source}"))
    assert 0 < requests[160] <= requests[16] + 2
