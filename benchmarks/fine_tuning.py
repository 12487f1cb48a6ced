"""The time and peak memory of fine-tuning Stable Diffusion's decoder on 64x64 pictures, beside diffusers.

Run it on an idle machine. All contenders minimise the squared error alone, at batch 2, and take turns of one step.
Memory is given twice: while the steps run, and for the whole process, where only tpugan validates and saves.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from contenders import PEERS, TIMED_TRAINING, Contender, command, in_turns, save_images
from steps import WARM_UP_TURNS, print_table

_DATA = "toy_faces:200"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch_python", required=True, help="A Python that has PyTorch and diffusers.")
    parser.add_argument("--source", default="stabilityai/sd-vae-ft-mse")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    common = ["--batch_size=2", f"--steps={WARM_UP_TURNS + options.rounds}"]
    with tempfile.TemporaryDirectory() as folder:
        command("import", f"--source={options.source}", f"--model_dir={folder}/imported")
        images = save_images(Path(folder, "images.npy"), "kl_ae", _DATA, 32)
        flags = [f"--branch_from={folder}/imported", f"--model_dir={folder}/tuned", f"--data={_DATA}"]
        flags += ["--set=data.size=64x64", "--set=model.perceptual=none", "--set=validation_examples=2"]
        contenders = {"tpugan": Contender(sys.executable, TIMED_TRAINING, 1, *flags, *common)}
        for name, layout in (
            ("diffusers", "contiguous_format"),
            ("diffusers, channels last", "channels_last"),
        ):
            script = PEERS / "diffusers_loop.py", layout, images, f"--model={options.source}", "--turn=1"
            contenders[name] = Contender(options.torch_python, *script, *common)
        in_turns(list(contenders.values()))
    print_table({name: contender.result for name, contender in contenders.items()})
    for title, key in (("in the steps", "step_megabytes"), ("of the whole process", "megabytes")):
        own, *peers = (contender.result[key] for contender in contenders.values())
        ratios = " and ".join(f"{own / peer:.2f} times {peer:.0f}" for peer in peers)
        print(f"  tpugan's peak memory {title} is {own:.0f} MB: {ratios}")


if __name__ == "__main__":
    main()
