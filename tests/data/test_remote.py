"""Buckets that count their requests."""

import collections

import pytest
import tensorflow as tf

from tpugan import files
from tpugan.data import Data, sources


@pytest.mark.parametrize("source", ["", "/list.txt"])
@pytest.mark.both_versions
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
