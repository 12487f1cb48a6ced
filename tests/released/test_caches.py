"""Caches that the release prepared read as they did, and the same data is prepared to the same bytes."""

from pathlib import Path

import pytest
from released import observe, sources
from released.comparing import breaks
from released.observe import STORED, read_json

from tpugan.data import Data, prepare

RELEASED = read_json(STORED / "expected" / "caches.json")
NAMES = [*sources.BUILT_IN, *sources.WRITTEN]


def contents(folder):
    """All but the manifest, which may gain keys."""
    return {
        path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name != "tpugan-data.json"
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_cache_reads_as_it_did(name, home):
    prepared = prepare(Data(str(home / "prepared" / RELEASED[name]["folder"])))
    assert list(breaks(RELEASED[name]["cache"], observe.cache(prepared))) == []


@pytest.mark.parametrize("name", ["game", "two_blocks"])
def test_a_stored_cache_streams_in_the_same_order(name, home):
    prepared = prepare(Data(str(home / "prepared" / RELEASED[name]["folder"])))
    assert observe.streams(prepared) == RELEASED[name]["streams"]


@pytest.mark.parametrize("name", NAMES)
def test_preparing_again_gives_the_same_cache(name, tmp_path, monkeypatch):
    """Otherwise a released run refuses to resume once its cache is deleted."""
    monkeypatch.setenv("TPUGAN_HOME", str(tmp_path / "home"))
    prepared, expected = prepare(sources.source(name, tmp_path)), RELEASED[name]
    assert prepared.fingerprint == expected["cache"]["fingerprint"]
    assert contents(prepared.path) == contents(STORED / "home" / "prepared" / expected["folder"])
    # The key of a folder of files depends on its path.
    if name in (*sources.BUILT_IN, "vectors"):
        assert Path(prepared.path).name == expected["folder"]


@pytest.mark.slow
def test_a_cache_of_several_shards_and_windows_is_prepared_and_streamed_alike():
    prepared = prepare(sources.two_shards())
    assert prepared.fingerprint == RELEASED["two_shards"]["cache"]["fingerprint"]
    assert observe.streams(prepared) == RELEASED["two_shards"]["streams"]
