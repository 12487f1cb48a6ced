"""Opening a bundle: a run with only what using its model needs, in a folder or on Hugging Face."""

import os
import re

from typing_extensions import TypedDict

from tpugan import files
from tpugan.errors import UserError
from tpugan.pretrained import weights
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.code import CODE_FILE, module_path
from tpugan.run.record import RECORD_FILE, Record
from tpugan.shapes import Int64, has_shape

BUNDLE_FILE = "bundle.json"
THRESHOLD_FILE = "threshold.json"
_ON_HUB = re.compile(r"hf://(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?")
_ADVICE = "Check the name. For a private or gated model, run `hf auth login`."


class Bundle(TypedDict):
    """left_out: the networks that only training needs, of which its checkpoint holds nothing."""

    step: Int64
    left_out: list[str]


def read_bundle(folder: str) -> Bundle | None:
    """None for any other run."""
    if not files.is_file(path := os.path.join(folder, BUNDLE_FILE)):
        return None
    if not has_shape(bundle := files.read_json(path), Bundle):
        raise UserError(f"{path} is not what tpugan wrote. Restore it from a copy.")
    return bundle


def run_folder(model_dir: str | os.PathLike[str]) -> str:
    """A run's absolute path. A bundle at `hf://OWNER/NAME[@REVISION]` is first brought to the hub's cache."""
    given = files.absolute(model_dir)
    if not given.startswith("hf://"):
        return given
    if not (named := _ON_HUB.fullmatch(given)):
        raise UserError(f"{given} names no model on Hugging Face. Write hf://OWNER/NAME, with any @REVISION.")
    repository, revision = named.groups()
    if not (first := weights.download_if_present(repository, BUNDLE_FILE, _ADVICE, revision)):
        raise UserError(
            f"{given} has no {BUNDLE_FILE}, so `tpugan-export --format=bundle` did not write it. "
            "For a model of diffusers or StyleGAN2, use tpugan-import."
        )
    folder = os.path.dirname(first)

    def fetch(*paths: str) -> None:
        # The cache names the folder after the commit, so all the files are of one commit.
        for name in (os.path.relpath(path, folder).replace(os.sep, "/") for path in paths):
            if not weights.download_if_present(repository, name, _ADVICE, os.path.basename(folder)):
                raise UserError(f"{given} lacks {name}. Upload the whole bundle.")

    fetch(os.path.join(folder, RECORD_FILE))
    record, bundle = Record.read(folder), read_bundle(folder)
    assert bundle
    if record.uses_file:
        fetch(os.path.join(folder, CODE_FILE), *(module_path(folder, name) for name in record.modules or ()))
    weights.download_if_present(repository, THRESHOLD_FILE, _ADVICE, os.path.basename(folder))
    fetch(*reversed(Checkpoints(folder).paths(bundle["step"])))
    return folder
