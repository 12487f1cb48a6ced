"""tpugan-export"""

import dataclasses
from typing import Any

from tpugan.cli.command import Command, Outcome

command = Command(
    "tpugan-export",
    """
Writes a checkpoint as a SavedModel or an ONNX file, which run at any batch size and without tpugan.

  tpugan-export --model_dir=runs/demo --out=exported
  tpugan-export --model_dir=runs/demo --out=demo.onnx
""",
)
command.flag("model_dir", str, None, "The run to export.")
command.flag("out", str, None, "The SavedModel's folder, or the ONNX file.")
command.flag("format", str, None, "saved_model or onnx. Default: onnx if --out ends in .onnx.")
command.flag("signature", str, None, "Only this one, such as encode. Default: all, or for ONNX the main one.")
command.flag("checkpoint", str, "latest", "latest, best or a step.")
command.trust_flag()


@command.main
def main(**options: Any) -> Outcome:
    command.require("model_dir", "out")
    command.import_tensorflow()
    from tpugan.serving.export import export

    result = export(**options)
    lines = [f"Exported step {result.step} to {result.out}"]
    for name, tensors in result.signatures.items():
        lines.append(f"  {name}({_listed(tensors['inputs'])}) -> {_listed(tensors['outputs'])}")
    return Outcome(dataclasses.asdict(result), "\n".join(lines))


def _listed(tensors: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}: {x['dtype']}{x['shape']}".replace("[None", "[N") for name, x in tensors.items()
    )
