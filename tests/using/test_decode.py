"""`--decode` turns what `--encode` or another model wrote into pictures."""

import numpy as np
import pytest
import tiny
from PIL import Image

import tpugan
from tpugan.networks import ResidualDecoder, ResidualEncoder


@pytest.fixture(scope="module")
def run(shared):
    coders = {"encoder": ResidualEncoder(4, 1, 0, code_channels=3), "decoder": ResidualDecoder(4, 1, 0)}
    model = tpugan.VQVAE(**coders, codebook_size=6)
    experiment = tiny.small_experiment(model)
    return shared("tokens", lambda folder: tpugan.train(experiment, model_dir=folder, engine="distribute"))


@pytest.fixture(scope="module")
def encoded(run, tmp_path_factory):
    """The file, its arrays, and the reconstructions. There are more than one batch holds."""
    (path,) = tpugan.sample(run, tmp_path_factory.mktemp("codes"), encode=True, data="toy_faces:260").files
    data = tpugan.data.prepare(tiny.FACES.replace(source="toy_faces:260"))
    by_name = {
        x: y["image"][0]
        for split in data.counts
        for x, y in zip(data.names(split), data.read(split, 1), strict=True)
    }
    with np.load(path) as arrays:
        pictures = np.stack([by_name[name] for name in arrays["name"]])
        return path, dict(arrays), np.rint(255 * tpugan.load(run).reconstruct(pictures))


def read(paths):
    return np.stack([np.asarray(Image.open(path)) for path in paths])


def test_it_undoes_encode(run, encoded, tmp_path):
    path, arrays, expected = encoded
    result = tpugan.sample(run, tmp_path, decode=path)
    assert result.files == [f"{tmp_path}/{name}.png" for name in arrays["name"]]
    np.testing.assert_allclose(read(result.files), expected, atol=1)
    np.testing.assert_array_equal(
        tiny.latest_weights(run)["codebook/vectors"][arrays["tokens"]], arrays["code"]
    )


@pytest.mark.parametrize("form", ["flat tokens", "compressed, Fortran, big-endian"])
def test_however_it_was_saved(run, encoded, tmp_path, form):
    _, arrays, expected = encoded
    if form == "flat tokens":
        np.save(path := tmp_path / "given.npy", arrays["tokens"].reshape(-1, 16).astype(np.uint16))
    else:
        np.savez_compressed(path := tmp_path / "given.npz", np.asfortranarray(arrays["code"].astype(">f8")))
    np.testing.assert_allclose(
        read(tpugan.sample(run, tmp_path, decode=path, count=5).files), expected[:5], atol=1
    )


TOKENS = np.zeros((2, 4, 4), int)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"tokens": TOKENS + 6}, "below 6"),
        ({"tokens": TOKENS + 2**32}, "below 6"),
        ({"code": np.zeros((2, 3, 4, 4))}, r"must have shape \(N, 4, 4, 3\)"),
        ({"code": np.full((2, 4, 4, 3), np.nan)}, "not finite"),
        ({"a": TOKENS, "b": TOKENS}, "Name the one"),
        ({"tokens": TOKENS, "name": ["one"]}, "has 2 rows"),
        ({"tokens": np.array([[None]])}, "more than arrays of numbers"),
        ({"tokens": TOKENS, "code": np.full((2, 4, 4, 3), 9.0)}, "different results"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_written(run, tmp_path, arrays, message):
    np.savez(tmp_path / "given.npz", **arrays)
    with pytest.raises(tpugan.UserError, match=message):
        tpugan.sample(run, tmp_path / "out", decode=tmp_path / "given.npz")
    assert not (tmp_path / "out").exists()


def test_a_name_stays_inside_the_folder(run, tmp_path):
    np.savez(tmp_path / "given.npz", tokens=TOKENS, name=["../up", "/root"])
    written = tpugan.sample(run, tmp_path / "out", decode=tmp_path / "given.npz").files
    assert written == [f"{tmp_path}/out/{name}.png" for name in ("up", "root")]
