"""The Inception graph that TF-GAN publishes, which is the one that defines FID."""

import hashlib

import numpy as np

from tpugan import files
from tpugan.console import say
from tpugan.data.archives import open_archive
from tpugan.data.downloads import downloaded
from tpugan.errors import UserError
from tpugan.metrics.extractors.extractor import INCEPTION, Extractor
from tpugan.metrics.extractors.saved_model import ImageModel

HUB_ADDRESS = "https://tfhub.dev/tensorflow/tfgan/eval/inception/1"
_GRAPH = "saved_model.pb"
_ADVICE = (
    "Fetch that archive elsewhere, unpack it and name it as inception:FOLDER, "
    "or use random_conv, which needs no download."
)


def open_inception(source: str) -> Extractor:
    """`source` is a folder or a hub address; TF-GAN's address if empty."""
    source = source or HUB_ADDRESS
    folder = _downloaded(source) if source.startswith(("http://", "https://")) else files.absolute(source)
    model = ImageModel(folder)
    names = model.output_names()
    if not {"pool_3", "logits"} <= set(names):
        raise UserError(
            f"{folder} is not TF-GAN's Inception: its outputs are {', '.join(names)}, not pool_3 and logits. "
            "To use it as an ordinary extractor, name the folder without 'inception:'."
        )

    def function(images: np.ndarray) -> dict[str, np.ndarray]:
        outputs = model(images, centre=128, scale=128)
        return {"features": outputs["pool_3"], "logits": outputs["logits"]}

    return Extractor(INCEPTION, model.weights, model.resize, function, True, model.batch_size)


def _downloaded(address: str) -> str:
    """The folder of a hub model. Its graph is written last, so a folder that has one is complete."""
    folder = f"{files.home()}/extractors/inception-{hashlib.sha256(address.encode()).hexdigest()[:16]}"
    if files.is_file(f"{folder}/{_GRAPH}"):
        return folder
    url = f"{address}{'&' if '?' in address else '?'}tf-hub-format=compressed"
    say(f"Downloading Inception from {address}")
    with downloaded(url, "Inception", _ADVICE) as path:
        try:
            archive = open_archive(path)
        except UserError as error:
            raise UserError(f"Could not download {url} (it is not a whole archive). {_ADVICE}") from error
        if _GRAPH not in archive.names:
            raise UserError(f"Could not download {url} (it holds no {_GRAPH}). {_ADVICE}")
        for name in sorted(archive.names, key=lambda name: name == _GRAPH):
            files.write_bytes(f"{folder}/{name}", archive.read(name))
    return folder
