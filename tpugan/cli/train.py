"""tpugan-train"""

import dataclasses
import signal
from collections.abc import Sequence

from absl import flags

from tpugan.cli.command import Command, Outcome
from tpugan.experiments import list_experiments

command = Command(
    "tpugan-train",
    """
Trains a model, or resumes it: --steps is the total to reach, so the same command carries on.

  tpugan-train --experiment=demo
  tpugan-train --experiment=celeba_ae --data=~/pictures --batch_size=16 --minutes=30
""",
)
command.experiment_flags()
command.flag("list", bool, False, "Describe the built-in experiments, and stop.")
command.flag("model_dir", str, None, "Where the run lives. Default: runs/<experiment>.")
command.flag("steps", int, None, "The step to reach.")
command.flag("epochs", float, None, "The passes over the training data to reach.")
command.flag("minutes", float, None, "Save and stop after this long, if not finished.")
command.flag("seed", int, None, "Decides the first weights, the order and the noise.")
command.flag("warm_start", str, None, "A trained run whose weights this one begins with.")
command.placement_flags()
command.trust_flag()


def _train(values: flags.FlagValues) -> Outcome:
    if values.list:
        described = list_experiments()
        width = max(map(len, described)) + 2
        return Outcome(
            {"experiments": described}, "\n".join(f"{k:<{width}}{v}" for k, v in described.items())
        )
    command.import_tensorflow()
    from tpugan.training.train import train

    names = ("model_dir", "data", "steps", "epochs", "minutes", "batch_size", "seed", "warm_start")
    options = {**command.values(*names, "trust_code"), **command.placement()}
    result = train(values.experiment, overrides=values.set, **options)
    text = f"Saved step {result.step} in {result.model_dir}"
    if result.stopped_by != "steps":
        text += "\nIt stopped early. Run the same command to carry on."
    # As a shell would report it, so that a script or a scheduler sees that the run is unfinished.
    exit_code = 128 + signal.Signals[result.stopped_by] if result.stopped_by.startswith("SIG") else 0
    return Outcome(dataclasses.asdict(result), text, exit_code)


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_train, argv)
