"""Pictures of more than 8 bits."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageCms

from tpugan import UserError
from tpugan.data import Data, prepare, read_picture, train_stream
from tpugan.data.inspection import prepare_data

pytestmark = pytest.mark.both_versions

RAMP = np.tile(np.linspace(0, 1, 16), (16, 1))


def saved(levels, kind="PNG", **options):
    buffer = io.BytesIO()
    Image.fromarray(levels).save(buffer, kind, **options)
    return buffer.getvalue()


def by_name(prepared):
    named = (zip(prepared.names(x), prepared.read(x, 1), strict=True) for x in prepared.counts)
    return {name: batch["image"][0] for split in named for name, batch in split}


@pytest.mark.parametrize(("bits", "kind"), [(10, "PNG"), (12, "TIFF"), (14, "PNG")])
def test_one_depth_serves_the_set_even_if_the_brightest_comes_last(bits, kind, write):
    white = 2**bits - 1
    dim = {f"{n:02}.png": saved(np.full((16, 16), white // 5, np.uint16), kind) for n in range(40)}
    prepared = prepare(Data(write(dim | {"z.png": saved(np.rint(RAMP * white).astype(np.uint16), kind)})))
    pictures = by_name(prepared)
    assert pictures["z.png"][0, :, 0].tolist() == list(range(0, 256, 17))
    assert pictures["00.png"].max() == 51
    assert f"{white} (white)" in prepared.notes[0]


def test_an_unusual_range_is_refused_until_it_is_set(write):
    folder = write({"a.tif": saved((RAMP * 2000 - 1000).astype(np.int32), "TIFF")})
    with pytest.raises(UserError, match=r"-1000 to 1000.*data\.range"):
        prepare(Data(folder))
    windowed = prepare(Data(folder, channels=1, range=(0, 1000)))
    expected = np.clip(RAMP[0] * 2 - 1, 0, 1) * 255
    np.testing.assert_allclose(by_name(windowed)["a.tif"][0, :, 0], expected, atol=0.8)
    assert "clipped" in windowed.notes[0]


@pytest.mark.parametrize("channels", [1, 3])
def test_every_level_survives_the_cache_the_stream_and_the_dump(channels, write, tmp_path):
    levels = np.random.default_rng(0).integers(4096, size=(16, 16, channels)).astype(np.uint16)
    data = Data(write({"a.png": tf.io.encode_png(levels).numpy()}), channels=channels, dtype="float32")
    prepared = prepare_data(data, dump=tmp_path / "dump")
    assert prepared.spec.field("image").range == (0, 4095)
    np.testing.assert_allclose(prepared.spec.mean, levels.mean((0, 1)) / 4095, rtol=1e-6)
    np.testing.assert_array_equal(
        next(iter(train_stream(prepared, seed=0, batch_size=1)))["image"][0], levels
    )
    dumped = tf.io.decode_png((tmp_path / "dump" / "a.png").read_bytes(), dtype=tf.uint16)
    np.testing.assert_array_equal(dumped, levels)


def test_resizing_keeps_the_levels_between_two_of_eight_bits():
    ramp = np.tile(np.arange(1000, 1064, dtype=np.uint16), (64, 1))
    halved = read_picture(saved(ramp), (32, 32), 1, range=(0, 4095))
    np.testing.assert_allclose(halved[16, 2:-2, 0], np.arange(1004.5, 1060, 2), atol=1e-2)


def test_each_page_of_a_stack_is_an_example(write, held):
    pages = [Image.new("L", (8, 8), level) for level in (40, 80)]
    stack = saved(
        np.zeros((8, 8), np.uint8), "TIFF", save_all=True, append_images=[*pages, Image.new("L", (2, 2))]
    )
    prepared = prepare(Data(write({"s.tif": stack})))
    assert set(held(prepared)) == {0, 40, 80}
    assert "Each page" in prepared.notes[0]


def test_a_colour_profile_is_applied():
    """In this profile the red and the green primaries have changed places."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"----").replace(b"gXYZ", b"rXYZ").replace(b"----", b"gXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "wide".encode("utf-16-be"))
    red = np.full((4, 4, 3), (200, 30, 30), np.uint8)
    np.testing.assert_allclose(read_picture(saved(red, icc_profile=swapped))[0, 0], (30, 200, 30), atol=2)
    assert read_picture(saved(red, icc_profile=profile))[0, 0].tolist() == [200, 30, 30]


def test_mirroring_follows_the_position_and_moves_a_pair_together():
    ramp = np.tile(np.arange(8, dtype=np.uint8), (40, 8, 1))
    prepared = prepare(Data.from_arrays(ramp, targets=ramp + 100, mirror=True))

    def flips(**options):
        batches = list(train_stream(prepared, batch_size=40, **options).take(5).as_numpy_iterator())
        assert all((x["target"] == x["image"] + 100).all() for x in batches)
        return {
            int(p): int(x)
            for batch in batches
            for p, x in zip(batch["position"], batch["image"][:, 0, 0, 0], strict=True)
        }

    whole = flips(seed=1)
    assert set(whole.values()) == {0, 7}
    assert 70 < sum(map(bool, whole.values())) < 130
    assert flips(seed=1, shard=1, shards=4).items() < whole.items()
    assert flips(seed=2) != whole
    assert not next(prepared.read("validation", 9))["image"][:, :, 0].any()
