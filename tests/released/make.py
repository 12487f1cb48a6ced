"""Made `format1/`. README.md says how, and why it is not run again."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from released import observe, sources
from released.observe import STORED, STORED_STEP

import tpugan
from tpugan import augment, losses, networks, penalties
from tpugan.models import noise
from tpugan.optimizers import KFAC, SGD, Adam, CosineDecay, ExponentialDecay, LinearDecay, RMSProp

WORK = Path(tempfile.gettempdir(), "tpugan-format1")

# A large epsilon keeps the rounding noise in a zero gradient from becoming a full update.
ADAM = Adam(0.01, epsilon=1e-3)
ENCODER, DECODER = networks.ResidualEncoder(3, 1, code_channels=3), networks.ResidualDecoder(3, 1)
PATCHES = networks.PatchDiscriminator(2, norm="none")


def both(optimizer):
    return {"generator_optimizer": optimizer, "discriminator_optimizer": optimizer}


# The model and the data of each run.
RUNS = {
    "gan": (
        tpugan.GAN(
            generator=networks.DCGANGenerator(2, 2),
            discriminator=networks.DCGANDiscriminator(2, 2, dropout=0.2),
            latent_size=4,
            penalties=[penalties.LeCam(decay=0.5)],
            augment=augment.DiffAugment(
                ("flip", "color", "translation", "cutout"), augment.Adaptive(target=-0.9, examples=40)
            ),
            ema=tpugan.EMA(0.7, ramp=0.5),
            joint=True,
            **both(Adam(LinearDecay(0.02, 6), beta1=0.5, epsilon=1e-3)),
        ),
        "faces",
    ),
    "conditional_gan": (
        tpugan.ConditionalGAN(
            generator=networks.DCGANGenerator(2),
            discriminator=networks.DeviationDiscriminator(2, noise=0.1, hidden=4),
            latent_size=4,
            loss=losses.Wasserstein(),
            penalties=[penalties.GradientPenalty(weight=1)],
            classifier=0.5,
            **both(SGD(0.02, momentum=0.5, nesterov=True, clip_norm=1.0)),
        ),
        "labelled",
    ),
    "sngan": (
        tpugan.ConditionalGAN(
            generator=networks.SNGANGenerator(3),
            discriminator=networks.SNGANDiscriminator(3),
            latent_size=4,
            loss=losses.Minimax(real_label=0.9),
            joint=True,
            **both(RMSProp(ExponentialDecay(0.01, 3), momentum=0.5, epsilon=1e-3)),
        ),
        "labelled",
    ),
    "biggan": (
        tpugan.ConditionalGAN(
            generator=networks.BigGANGenerator(1),
            discriminator=networks.BigGANDiscriminator(1),
            latent_size=4,
            loss=losses.Hinge(),
            joint=True,
            **both(SGD(CosineDecay(0.02, 6, warmup=1))),
        ),
        "labelled",
    ),
    "r3gan": (
        tpugan.GAN(
            generator=networks.R3GANGenerator(2, blocks=1, group_size=2),
            discriminator=networks.R3GANDiscriminator(2, blocks=1, group_size=2),
            latent_size=4,
            loss=losses.Relativistic(),
            joint=True,
            **both(SGD(0.1)),
        ),
        "faces",
    ),
    "autoencoder": (
        tpugan.Autoencoder(
            encoder=networks.ConvEncoder(3, 1),
            decoder=networks.ConvDecoder(3, 1),
            optimizer=ADAM,
            accumulate=2,
        ),
        "faces",
    ),
    "dense_autoencoder": (
        tpugan.Autoencoder(
            encoder=networks.DenseEncoder((5,), 2), decoder=networks.DenseDecoder((5,)), optimizer=ADAM
        ),
        "vectors",
    ),
    "vae": (
        tpugan.VAE(
            encoder=ENCODER,
            decoder=networks.VectorDecoder(3, 1),
            latent_size=3,
            beta_warmup=4,
            optimizer=ADAM,
        ),
        "faces",
    ),
    "vqvae": (
        tpugan.VQVAE(
            encoder=ENCODER,
            decoder=DECODER,
            optimizer=ADAM,
            codebook_size=6,
            codebook_decay=0.5,
            restart_below=0.4,
            adversarial_weight=0.5,
            discriminator=PATCHES,
            discriminator_optimizer=SGD(0.05),
        ),
        "faces",
    ),
    "denoising": (
        tpugan.DenoisingAutoencoder(
            encoder=ENCODER,
            decoder=DECODER,
            noise=noise.Mixed((noise.Gaussian((0.1, 0.4)), noise.Poisson((3, 30)))),
            optimizer=SGD(0.5),
        ),
        "faces",
    ),
    "pix2pix": (
        tpugan.Pix2Pix(
            generator=networks.UNet(2, 2, dropout=0.3),
            discriminator=networks.PatchDiscriminator(2),
            l1_weight=5,
            **both(SGD(0.02)),
        ),
        "pairs",
    ),
    "cyclegan": (
        tpugan.CycleGAN(
            generator=networks.ResidualTranslator(2, 1, blocks=1, norm="none"),
            discriminator=PATCHES,
            identity_weight=0,
            **both(SGD(0.02)),
        ),
        "unpaired",
    ),
    "classifier": (
        tpugan.Classifier(
            body=networks.LeNet(1, 6),
            optimizer=KFAC(0.05, damping=0.1, covariance_every=1, inverse_every=1, first_order=ADAM),
        ),
        "two_blocks",
    ),
    "next_frame": (
        tpugan.NextFrame(
            encoder=networks.FrameEncoder(2, 2),
            decoder=networks.FrameDecoder(2, 2),
            factors=3,
            optimizer=ADAM,
        ),
        "frames_with_mean",
    ),
}
OWN_MODELS = sorted((Path(__file__).parent / "own_models").glob("*.py"))


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1) + "\n")


def make_caches():
    data = {name: sources.source(name, WORK) for name in [*sources.BUILT_IN, *sources.WRITTEN]}
    expected = {}
    for name, settings in {**data, "two_shards": sources.two_shards()}.items():
        prepared = tpugan.data.prepare(settings)
        folder = Path(prepared.path)
        expected[name] = {
            "folder": folder.name,
            "cache": observe.cache(prepared),
            "streams": observe.streams(prepared),
        }
        if name in data:
            shutil.copytree(folder, STORED / "home" / "prepared" / folder.name)
    write_json(STORED / "expected" / "caches.json", expected)
    return data


def make_runs(data):
    runs = WORK / "runs"
    for name, (model, source) in RUNS.items():
        experiment = tpugan.Experiment(model, data[source], batch_size=8, seed=3, validation_scores=False)
        if name == "gan":
            experiment = experiment.replace(validate_every=1, checkpoint_every=1, validation_scores=True)
        tpugan.train(
            experiment,
            model_dir=runs / name,
            steps=STORED_STEP,
            warm_start=runs / "vqvae" if name == "denoising" else None,
            engine="estimator" if name in ("gan", "autoencoder") else "distribute",
        )
    for file in OWN_MODELS:
        tpugan.train(shutil.copy(file, WORK), model_dir=runs / file.stem, steps=STORED_STEP)
    # Ranked so that the best checkpoint is not the latest.
    first, last = (
        x.metrics["generator_loss"] for x in tpugan.evaluate(runs / "gan", checkpoint="all").checkpoints
    )
    tpugan.evaluate(
        runs / "gan", checkpoint="all", best_by=f"{'min' if first < last else 'max'}:generator_loss"
    )
    # Event files are named after the host, and the report is written anew by each command.
    left_out = shutil.ignore_patterns("train", "validation", "report.html", ".*")
    shutil.copytree(runs, STORED / "runs", ignore=left_out)
    # Runs record absolute paths. These lead nowhere, as in a run copied from another machine.
    for record in (STORED / "runs").glob("*/*.json"):
        record.write_text(record.read_text().replace(str(WORK), "/elsewhere"))
    shutil.copytree(WORK / "home" / "trusted", STORED / "home" / "trusted")


def record_run(name, folder, home):
    run = observe.Run(name, folder, home)
    arrays, expected = {"load": run.load(), "sample": {}}, {}
    with contextlib.suppress(tpugan.UserError):  # A classifier draws nothing.
        arrays["sample"] = run.sample()
    if name in (file.stem for file in OWN_MODELS):
        arrays["grid"], expected["export"] = run.sample(grid=True), run.export()
    evaluation = run.evaluate()
    expected["metrics"], expected["best"] = (
        evaluation.metrics,
        vars(evaluation.best) if evaluation.best else None,
    )
    arrays["resume"], expected["logs"] = observe.Run(name, folder / "again", home).resume()
    write_json(STORED / "expected" / f"{name}.json", expected)
    flat = {f"{group}:{key}": values for group in arrays for key, values in arrays[group].items()}
    np.savez_compressed(STORED / "expected" / f"{name}.npz", **flat)


def main():
    STORED.mkdir()
    WORK.mkdir()
    os.environ["TPUGAN_HOME"] = str(WORK / "home")
    make_runs(make_caches())
    # From here on the runs are opened as the tests open them: copied, with their first home gone.
    shutil.rmtree(WORK)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        os.environ["TPUGAN_HOME"] = str(home)
        observe.copy_home(home)
        for run in sorted((STORED / "runs").iterdir()):
            record_run(run.name, Path(scratch, run.name), home)


if __name__ == "__main__":
    main()
