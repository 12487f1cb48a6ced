"""A change to any file in a bucket is noticed, and Cloud Storage is not asked about each."""

import os
import sys
import types

import pytest

from tpugan import files
from tpugan.data import Data, prepare, trees
from tpugan.errors import UserError


@pytest.mark.parametrize("source", ["", "/list.txt"])
@pytest.mark.both_versions
def test_a_file_that_is_overwritten_is_read_again(source, tmp_path, png):
    folder, names = f"ram://{tmp_path.name}", [f"{number:02}.png" for number in range(20)]
    for name, content in {**dict.fromkeys(names, png(0)), "list.txt": "\n".join(names).encode()}.items():
        files.write_bytes(f"{folder}/{name}", content)
    for count, name in enumerate(names[:4]):
        assert len(prepare(Data(folder + source)).unreadable) == count
        files.write_bytes(f"{folder}/{name}", bytes(len(png(0))))


@pytest.fixture
def cloud(monkeypatch):
    """Objects as gcsfs lists them, and the folders that were listed. It keeps a listing until asked to refresh."""
    objects = [{"name": f"bucket/{x % 2}/{x}.png", "size": 5, "updated": "Monday"} for x in range(40)]
    listed, kept = [], {}

    def ls(folder, detail=False, refresh=False):
        listed.append(folder)
        if folder == "gs://private":
            raise OSError("Forbidden")
        if refresh or folder not in kept:
            kept[folder] = [dict(x) for x in objects if f"gs://{os.path.dirname(x['name'])}" == folder]
        if not kept[folder]:
            raise FileNotFoundError(folder)
        return [x if detail else x["name"] for x in kept[folder]]

    fake = types.SimpleNamespace(GCSFileSystem=lambda: types.SimpleNamespace(ls=ls))
    monkeypatch.setitem(sys.modules, "gcsfs", fake)
    monkeypatch.setattr(trees, "stat", lambda path: listed.append(path) or (-1,))
    return objects, listed


def test_one_listing_of_each_folder_compares_every_size_and_time(cloud):
    objects, listed = cloud
    paths = [*(f"gs://{x['name']}" for x in objects), "gs://bucket/gone/0.png"]
    signatures = [trees.signature(paths)]
    assert sorted(listed) == ["gs://bucket/0", "gs://bucket/1", "gs://bucket/gone"]
    assert trees.signature(paths) == signatures[0]
    for found in objects:
        for change in ({"size": 6}, {"updated": "Tuesday"}):
            found |= change
            signatures.append(trees.signature(paths))
    assert len(set(signatures)) == 81


def test_a_refusal_and_a_missing_extra_are_named(cloud, monkeypatch):
    paths = ["gs://private/0.png", "gs://private/1.png"]
    with pytest.raises(UserError, match="gs://private cannot be listed: Forbidden"):
        trees.signature(paths)
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(UserError, match="'gcs' extra"):
        trees.signature(paths)
