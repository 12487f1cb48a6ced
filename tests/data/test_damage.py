"""A changed block is never used, and a file that claims too much is refused at once."""

import errno
import io
import json
import os
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tiny

import tpugan
from tpugan import RunError, UserError
from tpugan.data import checksums, prepare, trees
from tpugan.testing import assert_same_weights


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TPUGAN_HOME", str(tmp_path / "home"))


@pytest.mark.parametrize("size", [1, 8, 1001, 3001])
@pytest.mark.both_versions
def test_the_checksum_is_the_weighted_sum_in_numpy_and_in_a_graph(size, tmp_path):
    content = np.random.default_rng(size).bytes(size)
    words = [int.from_bytes(content[i : i + 8], "little") for i in range(0, size, 8)]
    expected = (sum(word * (i // 128 * 2 + 1) for i, word in enumerate(words)) + 2**63) % 2**64 - 2**63
    assert checksums.checksum(content) == expected
    (tmp_path / "a.block").write_bytes(content)
    read = checksums.read_checked(str(tmp_path / "a.block"), np.int64(size), np.int64(expected))
    assert read.numpy().tobytes() == content


@pytest.mark.parametrize("engine", [*tiny.ONE_ENGINE, pytest.param("jax", marks=pytest.mark.jax)])
@pytest.mark.slow
def test_a_flipped_byte_stops_training_and_the_same_command_repairs_it(engine, own_home, tmp_path):
    experiment = tiny.small_experiment(tiny.dense_autoencoder(), steps=2)
    expected = tiny.run_steps(experiment, 2, engine=engine)[1]
    flip(Path(prepare(tiny.FACES).path, "train-00000-0.block"), 4321)
    with pytest.raises(UserError, match=r"train-00000-0\.block is damaged.*same command again"):
        tpugan.train(experiment, model_dir=tmp_path / "run", engine=engine)
    tpugan.train(experiment, model_dir=tmp_path / "run", engine=engine)
    assert_same_weights(expected, tiny.latest_weights(tmp_path / "run"))

    flip(Path(prepare(tiny.FACES).path, "validation-00000-0.block"), -1)
    with pytest.raises(UserError, match=r"validation-00000-0\.block is damaged"):
        tpugan.evaluate(tmp_path / "run", engine=engine)
    assert tpugan.evaluate(tmp_path / "run", engine=engine).step == 2


@pytest.mark.parametrize("was_read_before", [False, True])
def test_a_cache_without_checksums_is_checked_by_its_hashes(was_read_before, own_home, tmp_path):
    folder = Path(prepare(tiny.FACES).copy_to(str(tmp_path / "copy")).path)
    manifest = json.loads((folder / "tpugan-data.json").read_text())
    for segment in manifest["shards"]:
        del segment["checksums"]
    (folder / "tpugan-data.json").write_text(json.dumps(manifest))
    if was_read_before:
        assert next(prepare(str(folder)).read("train", 4))["image"].shape == (4, 8, 8, 3)
    flip(folder / "train-00000-0.block", 0)
    with pytest.raises(UserError, match=r"is damaged.*Copy or prepare"):
        next(prepare(str(folder)).read("train", 4))
    prepare(tiny.FACES).copy_to(str(folder))
    assert next(prepare(str(folder)).read("train", 4))["image"].shape == (4, 8, 8, 3)


@pytest.mark.parametrize("suffix", ["npy", "npz"])
@pytest.mark.parametrize("shape", [(10**10, 28, 28), (10**12, 0), (2**70,)])
@pytest.mark.both_versions
def test_a_header_that_claims_terabytes_is_refused(shape, suffix, tmp_path):
    content, path = io.BytesIO(), tmp_path / f"images.{suffix}"
    np.lib.format.write_array_header_1_0(content, {"descr": "|u1", "fortran_order": False, "shape": shape})
    if suffix == "npy":
        path.write_bytes(content.getvalue())
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("images.npy", content.getvalue())
    with pytest.raises(UserError, match=r"is damaged|not uint8 of shape \(0,\)"):
        prepare(str(path))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It stands for a full disk")
def test_a_full_disk_is_not_blamed_on_the_tar(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "set.tar", "w") as tar:
        tar.add(__file__, "a.png")
    monkeypatch.setattr(trees, "scratch_file", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(RunError, match=f"{os.strerror(errno.ENOSPC)}.*set.tar is unpacked there"):
        prepare(str(tmp_path / "set.tar"))
