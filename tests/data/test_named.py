import functools
import gzip
import hashlib
import http.server
import os
import shutil
import struct
import threading
from pathlib import Path

import numpy as np
import pytest

from tpugan.data import Data, describe, prepare, sources
from tpugan.data.sources import cifar, mnist, toy_faces
from tpugan.errors import UserError

DEBIAN = Path("/usr/share/datasets/fashion-mnist")


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.astype("u1").tobytes()
    )


IDX = {
    f"{part}-{kind}-ubyte.gz": gzip.compress(idx(array))
    for part, levels in [("train", np.arange(1, 4)), ("t10k", np.array([7]))]
    for kind, array in [
        ("images-idx3", levels[:, None, None] * np.ones((28, 28))),
        ("labels-idx1", levels + 1),
    ]
}
DIGITS = {1: ("train", "2"), 2: ("train", "3"), 3: ("train", "4"), 7: ("test", "8")}


@pytest.fixture
def mirror(write, monkeypatch):
    """A loopback server of the folder that it returns."""
    folder = write({}, "mirror")
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("TPUGAN_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once(mirror, write, held, monkeypatch):
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in IDX.items()}
    monkeypatch.setitem(sources.NAMED, "mnist", mnist.named("mnist", "", checksums, tuple("0123456789")))
    write(IDX, mirror / "mnist")
    assert held(prepare(Data("mnist", validation=0))) == DIGITS
    shutil.rmtree(mirror / "mnist")
    assert prepare(Data("mnist", (32, 32), 3)).counts == {
        "train": 3,
        "test": 1,
    }  # Each class has one picture.


def test_an_idx_file_of_empty_pictures_is_refused(write):
    header = b"".join(number.to_bytes(4, "big") for number in (2051, 2, 0, 8))
    labels = b"".join(number.to_bytes(4, "big") for number in (2049, 2)) + bytes(2)
    with pytest.raises(UserError, match=r"shape \(0, 8\)"):
        prepare(Data(write({"train-images-idx3-ubyte": header, "train-labels-idx1-ubyte": labels})))


def test_a_failed_or_wrong_download_is_not_kept(mirror, write, home):
    with pytest.raises(UserError, match=r"Could not download .*404.* by hand"):
        prepare(Data("mnist"))
    write(IDX, mirror / "mnist")
    with pytest.raises(UserError, match=r"SHA256 .* does not match.* by hand"):
        prepare(Data("mnist"))
    assert not list((home / "mnist").iterdir())


def test_a_download_that_breaks_off_is_reported_and_not_kept(mirror, write, home, monkeypatch):
    write(IDX, mirror / "mnist")
    handler = http.server.SimpleHTTPRequestHandler
    monkeypatch.setattr(handler, "copyfile", lambda _, source, out: out.write(source.read(10)))
    with pytest.raises(UserError, match=r"Could not download .*IncompleteRead.* Try again"):
        prepare(Data("mnist"))
    assert not list((home / "mnist").iterdir())


def test_idx_files_placed_by_hand_or_named_by_path(write, home, held):
    folder = write(
        {name[:-3].replace("-idx", ".idx"): gzip.decompress(c) for name, c in IDX.items()}, home / "mnist"
    )
    for source in ("mnist", folder, folder / "train-images.idx3-ubyte"):
        assert held(prepare(Data(source, validation=0))) == DIGITS
    os.truncate(folder / "train-images.idx3-ubyte", 100)
    with pytest.raises(UserError, match=r"train-images\.idx3-ubyte .* cut short"):
        prepare(Data("mnist"))


def test_cifar_is_downloaded_and_its_planes_become_channels(mirror, write, monkeypatch):
    picture = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    record = b"\x06" + b"".join(picture[..., channel].tobytes() for channel in range(3))
    folder = write({f"cifar-10-batches-bin/{name}.bin": record for name in ("data_batch_1", "test_batch")})
    archive = Path(shutil.make_archive(mirror / "cifar10/cifar-10-binary", "gztar", folder))
    monkeypatch.setattr(cifar, "SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
    prepared = prepare(Data("cifar10"))
    assert (prepared.counts, prepared.labels["frog"]) == ({"train": 1, "test": 1}, 2)
    np.testing.assert_array_equal(next(prepared.read("test", 1))["image"][0], picture)
    with pytest.raises(UserError, match="Python version is not read"):
        prepare(Data(write({"data_batch_1": b"pickled"}, "python")))


def test_the_real_fashion_mnist():
    if not DEBIAN.exists():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs Debian's dataset-fashion-mnist")
    prepared = prepare(Data("fashion_mnist"))
    assert (prepared.counts["train"] + prepared.counts["validation"], prepared.counts["test"]) == (
        60_000,
        10_000,
    )
    assert prepared.labels["Ankle boot"] == 7000
    assert (prepared.spec.mean, prepared.spec.deviation) == (
        pytest.approx([0.286], 0.01),
        pytest.approx([0.353], 0.01),
    )
    published = np.frombuffer(
        gzip.decompress((DEBIAN / "t10k-images-idx3-ubyte.gz").read_bytes())[16:], np.uint8
    )
    order = [int(name.split("/")[1]) for name in prepared.names("test")]
    np.testing.assert_array_equal(
        next(prepared.read("test", 10_000))["image"], published.reshape(-1, 28, 28, 1)[order]
    )


@pytest.mark.parametrize(("size", "channels"), [(None, None), ((28, 28), 1), ((9, 40), 4), ((1, 1), 3)])
def test_toy_faces_are_as_described_at_any_size(size, channels):
    data = Data("toy_faces:20", size, channels, label="Hair")
    prepared = prepare(data)
    assert prepared.spec.replace(mean=(), deviation=()) == describe(data)
    assert prepared.counts == {"train": 16, "validation": 2, "test": 2}
    assert len(np.unique(next(prepared.read("train", 16))["image"], axis=0)) == 16


def test_toy_faces_show_their_attributes_and_are_the_same_at_every_size():
    prepared = prepare(Data("toy_faces:150", (16, 16), 1, label="glasses"))
    batch = next(prepared.read("train", 150))
    eyes = batch["image"][:, 6:10, 5:11].mean((1, 2, 3)) / batch["image"][:, 10, 5:11].mean((1, 2))
    assert eyes[batch["label"] == 1].mean() < eyes[batch["label"] == 0].mean() - 0.1
    small, large = toy_faces.draw(5, (16, 16))[0], toy_faces.draw(5, (64, 64))[0]
    assert np.abs(small - large.reshape(16, 4, 16, 4, 3).mean((1, 3))).mean() < 5


@pytest.mark.parametrize(
    ("data", "message"),
    [(Data("toy_faces:many"), "needs a count"), (Data("toy_faces", label="smile"), "'smiling'")],
)
def test_toy_faces_refuse_what_they_lack(data, message):
    with pytest.raises(UserError, match=message):
        prepare(data)
