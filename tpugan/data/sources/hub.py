"""`hf://OWNER/NAME`: a data set on Hugging Face, which the hub's client downloads to its own cache."""

import glob
import os
import re

import huggingface_hub

from tpugan.errors import UserError

SCHEME = "hf://"
_ADDRESS = re.compile(rf"{SCHEME}(?:datasets/)?(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?((?:/[^/.][^/]*)*)/?")


def download(source: str) -> str:
    """The local path of the repository, or of the folder or file in it that `source` goes on to name."""
    if not (match := _ADDRESS.fullmatch(source)):
        raise UserError(
            f"{source} names no data set. Write {SCHEME}OWNER/NAME, then perhaps @REVISION and /FOLDER."
        )
    repository, revision, inner = match.groups()
    wanted = [glob.escape(inner[1:]) + below for below in ("", "/*")] if inner else None
    try:
        folder = huggingface_hub.snapshot_download(
            repository, repo_type="dataset", revision=revision, allow_patterns=wanted
        )
    except Exception as error:  # The hub's errors share no base across its versions.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"Hugging Face did not give the data set {repository} ({cause}). "
            "Check the name. For a gated one, accept its terms and run `hf auth login`."
        ) from error
    if not os.path.exists(folder + inner):
        raise UserError(f"The data set {repository} has no {inner[1:] or 'files'}.")
    return folder + inner
