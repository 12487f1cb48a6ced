"""tpugan-sample"""

import dataclasses
from typing import Any

from absl import flags

from tpugan.cli.command import Command, Outcome
from tpugan.console import counted

command = Command(
    "tpugan-sample",
    """
Writes what a checkpoint makes, one PNG each. A model that takes pictures is given --data, or held-out ones.

  tpugan-sample --model_dir=runs/demo --out=samples --count=100 --truncation=0.7
  tpugan-sample --model_dir=runs/demo --out=samples --grid
  tpugan-sample --model_dir=runs/demo --out=walk.mp4 --indices=3,17,42
  tpugan-sample --model_dir=runs/demo --out=found --project --data=~/pictures
  tpugan-sample --model_dir=runs/celeba_ae --out=restored --data=~/pictures
""",
)
command.flag("model_dir", str, None, "The run to sample from.")
command.flag("out", str, None, "The folder to write to, or an .mp4 file for a video of a walk.")
command.flag("indices", str, None, "The numbers of the samples to use, as on a sheet: 3,17,42.")
command.flag(
    "count", int, None, "Default: 64, or all of --data or --decode; 8 a class; 16 to interpolate; 6 to mix."
)
command.flag("seed", int, None, "Decides the noise. Default: the run's.")
command.flag("label", str, None, "A class's name or number, or a list of them. Default: each in turn.")
command.flag("truncation", float, 1.0, "Below 1, samples are more typical and less varied.")
command.flag("data", str, None, "Your own pictures: a file, a folder or any other source.")
command.flag("resize", bool, False, "Bring --data to the training size, although the model takes any.")
command.flag("prediction", str, None, "Another result for those pictures, such as inverse_data.")
command.flag("grid", bool, False, "Write one numbered sheet, grid.png, instead.")
command.flag("per_class", bool, False, "Write classes.png, with a row for each class, instead.")
command.flag("interpolate", bool, False, "Write a walk between latents, interpolation.gif, instead.")
command.flag(
    "frames", int, None, "The frames of a walk or a roll-out. Default: 96, or 48 for each chosen stop."
)
command.flag("encode", bool, False, "Write the pictures' codes and tokens, codes.npz, instead.")
command.flag(
    "decode", str, None, "An .npz or .npy file of codes, tokens or projected latents, to use as samples."
)
command.flag("mix", bool, False, "Write mixing.png, with coarse styles by row and fine by column, instead.")
command.flag("crossover", int, None, "How many layers take the coarse styles. Default: half.")
command.flag(
    "directions",
    bool,
    False,
    "Write directions.png, with moves along the main ones or towards --label, instead.",
)
command.flag("project", bool, False, "Find the pictures' latents. Write latents.npz, and what they make.")
command.flag("project_steps", int, 300, "The steps of that search.")
command.flag("checkpoint", str, "latest", "latest, best or a step.")
command.trust_flag()
_NO_EFFECT = "Accepted, so that a script can pass it to every command. No sample depends on it."
flags.DEFINE_enum("engine", None, ["estimator", "distribute", "jax"], _NO_EFFECT, command.flags)
command.flag("batch_size", int, None, _NO_EFFECT)


@command.main
def main(engine: str | None, batch_size: int | None, **options: Any) -> Outcome:
    command.require("model_dir", "out")
    command.import_tensorflow()
    from tpugan.sampling.sample import sample

    result = sample(**options)
    where = result.files[0] if len(result.files) == 1 else result.out
    text = f"Wrote {counted(result.count, result.kind)} of step {result.step} to {where}"
    if result.replaced:
        text += f", in place of {counted(result.replaced, 'earlier file')}"
    return Outcome(dataclasses.asdict(result), text)
