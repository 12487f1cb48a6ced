import collections
import json
import pickle
import random

import numpy as np
import pytest
import tensorflow as tf
from torch_files import Call, Tensor, plain_pickle, torch_legacy, torch_zip

from tpugan import UserError, import_model
from tpugan.pretrained import pickles, weights

pytestmark = pytest.mark.both_versions
BFLOAT16 = tf.bfloat16.as_numpy_dtype


@pytest.mark.parametrize("write", [torch_zip, torch_legacy])
def test_tensors_of_each_type_and_views_of_one_storage(write):
    storage = np.arange(24, dtype=np.float32)
    wanted = {
        "half": np.array([0.5, -2], np.float16),
        "brain": np.array([1.5, 3e30], BFLOAT16),
        "step": np.array(7, np.int64),
        "view": storage[4:16].reshape(3, 4).T,
    }
    stored = collections.OrderedDict({name: Tensor(x) for name, x in wanted.items()})
    stored["view"] = Tensor(wanted["view"], storage)
    stored._metadata = {"": {"version": 1}}
    found = pickles.loads(write({"state_dict": stored}), "file")["state_dict"]
    assert {k: (x.dtype, x.tolist()) for k, x in found.items()} == {
        k: (x.dtype, x.tolist()) for k, x in wanted.items()
    }


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_numpy_arrays_and_objects_are_plain_data(protocol):
    array = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    network = Call("dnnlib.tflib.network.Network", state={"variables": [array, np.float32(0.25), {1}]})
    found = pickles.loads(plain_pickle(network, protocol), "file")
    assert found.kind == "dnnlib.tflib.network.Network"
    values, scalar, names = found.state["variables"]
    assert (values.tolist(), scalar, names) == ([[0, 1, 2], [3, 4, 5]], 0.25, {1})


@pytest.mark.parametrize("place", ["plain", "zip", "legacy", "inner"])
def test_a_file_that_would_run_code_is_refused(tmp_path, place):
    attack = Call("os.mkdir", str(tmp_path / "ran"))
    content = {
        "plain": plain_pickle(attack),
        "zip": torch_zip({"g_ema": attack}),
        "legacy": torch_legacy({"g_ema": attack}),
        "inner": plain_pickle(Call("torch.storage._load_from_bytes", torch_legacy(attack))),
    }[place]
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(UserError, match=r"names '\w+\.mkdir', which could run code"):
        import_model(tmp_path / "model.pt", tmp_path / "run")
    assert [x.name for x in tmp_path.iterdir()] == ["model.pt"]
    pickle.loads(plain_pickle(attack))  # As an ordinary reader would.
    assert (tmp_path / "ran").exists()


def test_arrays_of_objects_and_views_past_their_storage_are_refused():
    with pytest.raises(UserError, match="not of numbers"):
        pickles.loads(pickle.dumps(np.array([None]), 4), "file")
    whole = np.zeros(8, np.float32)
    with pytest.raises(UserError, match="is damaged"):
        pickles.loads(torch_zip(Tensor(whole[6:], whole[:4])), "file")


@pytest.mark.parametrize("write", [torch_zip, torch_legacy])
def test_a_file_that_is_cut_short_is_refused(write):
    content = write({"w": Tensor(np.ones((16, 16), np.float32))})
    for length in [0, len(content) - 1, *random.sample(range(len(content)), 50)]:
        with pytest.raises(UserError, match="is damaged"):
            pickles.loads(content[:length], "file")


def test_safetensors_in_half_precision(tmp_path):
    header = {
        "__metadata__": {"modelspec.license": "MIT"},
        "brain": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]},
        "half": {"dtype": "F16", "shape": [1, 1], "data_offsets": [4, 6]},
    }
    text, path = json.dumps(header).encode(), tmp_path / "w.safetensors"
    path.write_bytes(len(text).to_bytes(8, "little") + text + bytes.fromhex("c03f00c0" + "0038"))
    arrays, _ = weights.read(str(path))
    assert {k: (x.dtype, x.tolist()) for k, x in arrays.items()} == {
        "brain": (np.float32, [1.5, -2.0]),
        "half": (np.float32, [[0.5]]),
    }
    assert weights.read_file(str(path))[2] == {"modelspec.license": "MIT"}
