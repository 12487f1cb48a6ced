"""tpugan-export"""

import dataclasses
from typing import Any

from tpugan.cli.command import Command, Outcome

command = Command(
    "tpugan-export",
    """
Writes a checkpoint as a SavedModel or an ONNX file, which run at any batch size and without tpugan.
Or it writes the weights for diffusers or StyleGAN2, or a small bundle to publish.

  tpugan-export --model_dir=runs/demo --out=exported
  tpugan-export --model_dir=runs/demo --out=demo.onnx
  tpugan-export --model_dir=runs/demo --format=bundle --out=published
""",
)
command.flag("model_dir", str, None, "The run to export.")
command.flag("out", str, None, "The ONNX file, or the folder of any other format.")
command.flag(
    "format",
    str,
    None,
    "saved_model, onnx, diffusers, stylegan2 or bundle. Default: by the ending of --out.",
)
command.flag("signature", str, None, "Only this one, such as encode. Default: all, or for ONNX the main one.")
command.flag("checkpoint", str, "latest", "latest, best or a step.")
command.trust_flag()


@command.main
def main(**options: Any) -> Outcome:
    command.require("model_dir", "out")
    command.import_tensorflow()
    from tpugan.interchange.exporting import export

    result = export(**options)
    lines = [f"Exported step {result.step} to {result.out}"]
    for name, tensors in result.signatures.items():
        lines.append(f"  {name}({_listed(tensors['inputs'])}) -> {_listed(tensors['outputs'])}")
    return Outcome(dataclasses.asdict(result), "\n".join(lines))


def _listed(tensors: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}: {x['dtype']}{x['shape']}".replace("[None", "[N") for name, x in tensors.items()
    )
