"""A small StyleGAN2 on a few pictures: from nothing, and for half as long from a model of other pictures.

Every step costs the same, so the lengths are given in steps. The same command goes on where it stopped.
"""

import argparse
from pathlib import Path

from contenders import command

# Those that an import of 32x32 pictures has on a CPU, with small networks. NVIDIA's scores use random noise too.
SETTINGS = [
    *("data.size=32x32", "model.latent_size=64", "model.generator.style_size=64"),
    *("model.generator.mapping_layers=2", "model.generator.constant_noise=false"),
    *(f"model.{x}.{y}" for x in ("generator", "discriminator") for y in ("width=64", "full_levels=2")),
    *("model.discriminator.group_size=4", "model.penalties.0.weight=0.0256", "model.ema.decay=0.9978"),
    "model.augment.probability.examples=100000",
    *("validate_every=1000000", "validation_scores=false", "checkpoint_every=1000", "keep_checkpoints=60"),
]
METRICS = ("frechet_distance", "precision", "coverage")


def train(folder: Path, data: str, steps: int, *flags: str) -> None:
    recipe = ["--experiment=stylegan2", "--batch_size=8", *(f"--set={x}" for x in SETTINGS)]
    command("train", *recipe, f"--model_dir={folder}", f"--data={data}", f"--steps={steps}", *flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True, help="The pictures of the model to start from.")
    parser.add_argument("--data", required=True, help="The few pictures to learn.")
    parser.add_argument("--held_out", required=True, help="Others of their kind, to score against.")
    parser.add_argument("--out", type=Path, default=Path("runs/gan_fine_tuning"))
    parser.add_argument(
        "--steps", type=int, nargs=3, default=[11_000, 10_950, 5_500], help="Of each of the runs."
    )
    parser.add_argument(
        "--also_at", type=int, nargs="*", default=[1000, 3000, 6000], help="Earlier steps to score."
    )
    options = parser.parse_args()
    out, (source_steps, from_nothing, fine_tuned) = options.out, options.steps
    train(out / "source", options.source, source_steps)
    train(out / "from_nothing", options.data, from_nothing)
    train(out / "fine_tuned", options.data, fine_tuned, f"--warm_start={out / 'source'}")
    protocol = [f"--data={options.held_out}", "--features=dinov2_98px", "--count=1000"]
    print(f"{'':<16}{'steps':>8}" + "".join(f"{name:>18}" for name in METRICS))
    for name, last in (("from_nothing", from_nothing), ("fine_tuned", fine_tuned)):
        for step in (*(x for x in options.also_at if x < last), last):
            checkpoint = [f"--model_dir={out / name}", f"--checkpoint={step}"]
            scores = command("eval", *checkpoint, *protocol, f"--metrics={','.join(METRICS)}")["metrics"]
            print(f"{name:<16}{step:>8}" + "".join(f"{scores[x]:>18.3f}" for x in METRICS), flush=True)


if __name__ == "__main__":
    main()
