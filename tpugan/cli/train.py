"""tpugan-train"""

import dataclasses
import signal
from typing import Any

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
command.flag("branch_from", str, None, "A run whose whole state and step this one begins with.")
command.flag("debug", bool, False, "Run each step eagerly on one replica, and trace a NaN to its source.")
command.placement_flags()
command.trust_flag()


@command.main
def main(**options: Any) -> Outcome:
    if options.pop("list"):
        described = list_experiments()
        width = max(map(len, described)) + 2
        lines = [f"{name:<{width}}{description}" for name, description in described.items()]
        return Outcome({"experiments": described}, "\n".join(lines))
    command.import_tensorflow()
    from tpugan.training.train import train

    result = train(overrides=options.pop("set"), **options)
    text = f"Saved step {result.step} in {result.model_dir}"
    if result.stopped_by == "minutes":
        text += f", after the {options['minutes']:g} minutes asked for. The same command trains it further."
    elif result.stopped_by != "steps":
        text += "\nIt was interrupted. Run the same command to carry on."
    # A shell's exit code for a signal, so that a script or a scheduler sees that the run is unfinished.
    exit_code = 128 + signal.Signals[result.stopped_by] if result.stopped_by.startswith("SIG") else 0
    return Outcome(dataclasses.asdict(result), text, exit_code)
