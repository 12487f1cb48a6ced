"""LPIPS's learned channel weights for VGG-16 (Zhang et al., 2018, arXiv:1801.03924)."""

import importlib.metadata

import numpy as np

from tpugan import files
from tpugan.config import Config
from tpugan.errors import UserError
from tpugan.pretrained import vgg, weights

_IN_PACKAGE = "lpips/weights/v0.1/vgg.pth"
_SHA256 = "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"
_ADVICE = (
    "Run `pip install --no-deps lpips==0.1.4`, which brings no PyTorch. Or name a copy of its "
    f"{_IN_PACKAGE}: as --lpips_file for the score, or as `learned.weights_file` for the loss."
)


class LearnedWeights(Config):
    """weights_file: a file to use in place of that in the authors' package, `lpips`.
    sha256: that of the file. Training records it, and other weights are then refused.
    """

    weights_file: str | None = None
    sha256: str | None = None

    def read(self) -> tuple[list[np.ndarray], str]:
        """A weight for each channel of each of VGG-16's maps, and the file's SHA-256."""
        path = files.absolute(self.weights_file or _packaged_file())
        if not files.is_file(path):
            raise UserError(f"There is no file {path}, for LPIPS's learned weights. {_ADVICE}")
        arrays, found = weights.read(path)
        wanted = self.sha256 or (found if self.weights_file else _SHA256)
        if found != wanted:
            raise UserError(
                f"{path} is not the file of LPIPS that is wanted: its SHA-256 begins {found[:12]}, not "
                f"{wanted[:12]}. {_ADVICE}"
            )
        shapes = {f"lin{i}.model.1.weight": (1, channels, 1, 1) for i, channels in enumerate(vgg.CHANNELS)}
        if {name: x.shape for name, x in arrays.items()} != shapes:
            raise UserError(f"{path} does not hold LPIPS's learned weights for VGG-16. {_ADVICE}")
        return [arrays[name].ravel() for name in shapes], found


def _packaged_file() -> str:
    try:  # Importing the package would need PyTorch.
        return str(importlib.metadata.distribution("lpips").locate_file(_IN_PACKAGE))
    except importlib.metadata.PackageNotFoundError:
        raise UserError(f"LPIPS needs the learned weights in its authors' package. {_ADVICE}") from None
