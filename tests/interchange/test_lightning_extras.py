"""What a Lightning checkpoint holds beside its weights is read as plain data."""

import collections
import typing

import numpy as np
from torch_files import Call, Tensor, torch_zip

from tpugan.pretrained import pickles


def test_a_config_a_scheduler_and_callbacks_do_not_stop_the_weights():
    types = {
        "ref_type": typing.Any,
        "object_type": dict,
        "key_type": int,
        "cache": collections.defaultdict(dict),
    }
    content = {
        "state_dict": {"w": Tensor(np.float32([1, 2]))},
        "config": Call("omegaconf.dictconfig.DictConfig", state=types),
        "hyper_parameters": Call("pytorch_lightning.utilities.parsing.AttributeDict", {"rate": 0.5}),
        "milestones": collections.Counter([3, 3]),
        "callbacks": {Call("pytorch_lightning.callbacks.early_stopping.EarlyStopping"): 1},
        "folder": Call("pathlib.PosixPath", "a", "b"),
    }
    found = pickles.loads(torch_zip(content), "file")
    assert found["state_dict"]["w"].tolist() == [1, 2]
    assert (found["hyper_parameters"], found["milestones"]) == ({"rate": 0.5}, {3: 2})
    assert found["config"].state == {"ref_type": None, "object_type": None, "key_type": None, "cache": {}}
