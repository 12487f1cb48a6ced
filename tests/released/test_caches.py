"""Caches that a release prepared read as they did, and the same data is prepared to the same bytes."""

import shutil
from pathlib import Path

import pytest
from released import observe, sources
from released.observe import FOLDER, RELEASES, read_json

from tpugan.data import Data, prepare

RELEASED = {release: read_json(FOLDER / release / "expected" / "caches.json") for release in RELEASES}
STORED = [(release, name) for release in RELEASES for name in RELEASED[release] if name != "two_shards"]

# Their bytes must not depend on the version of NumPy, Pillow or TensorFlow.
pytestmark = pytest.mark.both_versions


def stored_cache(release, name):
    return FOLDER / release / "home" / "prepared" / RELEASED[release][name]["folder"]


def contents(folder):
    """All but the manifest, which may gain keys, and the masks, which no run learns from."""
    paths = [path for path in Path(folder).iterdir() if path.name not in ("tpugan-data.json", "masks")]
    return {path.name: path.read_bytes() for path in paths}


@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_stored_cache_reads_as_it_did(release, name, tmp_path):
    copy = shutil.copytree(stored_cache(release, name), tmp_path / name)
    expected = RELEASED[release][name]["cache"]
    assert observe.without_additions(observe.cache(prepare(Data(str(copy)))), expected) == expected
    assert (copy / "tpugan-data.json").read_bytes() == (
        stored_cache(release, name) / "tpugan-data.json"
    ).read_bytes()


@pytest.mark.parametrize(
    ("release", "name"),
    [("format1", "game"), ("format1", "two_blocks"), ("fd6281c", "masked"), ("fd6281c", "floats")],
)
def test_a_stored_cache_streams_in_the_same_order(release, name, tmp_path):
    copy = shutil.copytree(stored_cache(release, name), tmp_path / name)
    prepared = prepare(Data(str(copy), mirror=name == "masked"))
    assert observe.streams(prepared) == RELEASED[release][name]["streams"]


@pytest.mark.parametrize(("release", "name"), STORED)
def test_preparing_again_gives_the_same_cache(release, name, tmp_path, home):
    """Otherwise a released run refuses to resume once its cache is deleted."""
    prepared = prepare(sources.source(name, tmp_path))
    assert prepared.fingerprint == RELEASED[release][name]["cache"]["fingerprint"]
    assert contents(prepared.path) == contents(stored_cache(release, name))


@pytest.mark.slow
def test_a_cache_of_several_shards_and_windows_is_prepared_and_streamed_alike():
    prepared, expected = prepare(sources.two_shards()), RELEASED["format1"]["two_shards"]
    assert prepared.fingerprint == expected["cache"]["fingerprint"]
    assert observe.streams(prepared) == expected["streams"]
