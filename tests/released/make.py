"""Stores the runs, caches and answers of the release that is installed: python -m released.make FOLDER

README.md says how, and why it is run only once for each release.
"""

import importlib
import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from released import observe, sources
from released.observe import FOLDER, STORED_STEP

import tpugan
from tpugan import augment, losses, networks, penalties
from tpugan.models import noise
from tpugan.optimizers import KFAC, SGD, Adam, CosineDecay, ExponentialDecay, LinearDecay, RMSProp

# A large epsilon keeps the rounding noise in a zero gradient from becoming a full update.
ADAM = Adam(0.01, epsilon=1e-3)
ENCODER, DECODER = networks.ResidualEncoder(3, 1, code_channels=3), networks.ResidualDecoder(3, 1)
PATCHES = networks.PatchDiscriminator(2, norm="none")
EVERY_STEP = {"validate_every": 1, "checkpoint_every": 1}


def both(optimizer):
    return {"generator_optimizer": optimizer, "discriminator_optimizer": optimizer}


def experiment(model, data, **settings):
    return tpugan.Experiment(
        model, data, **{"batch_size": 8, "seed": 3, "validation_scores": False, **settings}
    )


def recipe(name, *overrides):
    return {"experiment": name, "overrides": [*overrides, "batch_size=8", "validation_scores=false"]}


def own_file(name, work):
    return {"experiment": shutil.copy(FOLDER / "own_models" / f"{name}.py", work)}


def format1(data, work):
    """The arguments of `tpugan.train` for each run of 6672697."""
    models = {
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
    calls = {
        name: {"experiment": experiment(model, data[source])} for name, (model, source) in models.items()
    }
    calls["gan"]["experiment"] = calls["gan"]["experiment"].replace(**EVERY_STEP, validation_scores=True)
    calls["denoising"]["warm_start"] = work / "runs" / "vqvae"
    calls |= {
        name: own_file(name, work) for name in ("coder", "colourist", "dreamer", "inpainter", "sketcher")
    }
    for name in ("gan", "autoencoder", "coder", "colourist", "dreamer", "inpainter", "sketcher"):
        calls[name]["engine"] = "estimator"
    return calls


def fd6281c(data, work):
    """The arguments of `tpugan.train` for each run of fd6281c."""
    sources.write_resnet(work)
    features = importlib.import_module("tpugan.pretrained").Pretrained(weights_file=sources.RESNET)
    dense = {"widths": (5,), "activation": "swish"}
    models = {
        "reference_sngan": (
            tpugan.ConditionalGAN(
                generator=networks.SNGANGenerator(3, reference=True),
                discriminator=networks.SNGANDiscriminator(4, reference=True),
                latent_size=4,
                penalties=[
                    penalties.LeCam(0.05, decay=0.5, reference=True),
                    penalties.DRAGAN(1.0, reference=True),
                ],
                joint=True,
                **both(SGD(0.05, clip_norm=1.0)),
            ),
            "masked",
        ),
        "r3gan_against_sngan": (
            tpugan.GAN(
                generator=networks.R3GANGenerator(2, blocks=1, group_size=2),
                discriminator=networks.SNGANDiscriminator(4),
                latent_size=4,
                penalties=[penalties.LeCam(0.05, decay=0.5), penalties.DRAGAN(1.0)],
                joint=True,
                **both(SGD(0.05, clip_norm=1.0)),
            ),
            "faces",
        ),
        "sngan_against_r3gan": (
            tpugan.GAN(
                generator=networks.SNGANGenerator(3),
                discriminator=networks.R3GANDiscriminator(2, blocks=1, group_size=2),
                latent_size=4,
                loss=losses.RelativisticAverage(),
                penalties=[penalties.WeightClipping(limit=0.8)],
                joint=True,
                **both(SGD(0.05, clip_value=0.1)),
            ),
            "deep",
        ),
        "reference_translators": (
            tpugan.Autoencoder(
                encoder=networks.UNet(2, 2, reference=True),
                decoder=networks.ResidualTranslator(2, 1, blocks=1, reference=True),
                optimizer=SGD(1e-3),
                adversarial=tpugan.Adversarial(
                    discriminator=networks.PatchDiscriminator(2, 1, reference=True), adaptive=False
                ),
                discriminator_optimizer=SGD(0.01),
            ),
            "faces",
        ),
        "stylegan2": (
            tpugan.StyleGAN2(
                generator=networks.StyleGAN2Generator(4, mapping_layers=2, style_size=4),
                discriminator=networks.StyleGAN2Discriminator(4, mapping_layers=1),
                latent_size=4,
                conditional=True,
                penalties=(),
                path_length_every=1,
                joint=True,
                **both(SGD(0.02)),
            ),
            "tars",
        ),
        "projected": (
            tpugan.GAN(
                generator=networks.ModulatedGenerator(4),
                discriminator=networks.ProjectedDiscriminator(features, stages=2, width=2),
                latent_size=4,
                pairing=tpugan.Pairing(components=2, weight=2),
                ema=tpugan.EMA(0.7, statistics_every=2),
                joint=True,
                **both(SGD(0.02)),
            ),
            "faces",
        ),
        "spatial_vae": (
            tpugan.SpatialVAE(
                encoder=ENCODER,
                decoder=networks.UpsamplingDecoder(4, 1),
                latent_size=2,
                loss="l2",
                optimizer=ADAM,
                perceptual=tpugan.Perceptual(0.5, features, stages=1),
                adversarial=tpugan.Adversarial(
                    start=1,
                    discriminator=networks.SpectralDiscriminator(2, noise=0.1, minibatch_deviation=True),
                ),
                discriminator_optimizer=SGD(0.05),
            ),
            "faces",
        ),
        "feature_autoencoder": (
            tpugan.FeatureAutoencoder(features=features, stages=1, width=4, code_size=2, optimizer=SGD(0.5)),
            "faces",
        ),
        "iwae": (
            tpugan.IWAE(
                encoder=ENCODER, decoder=networks.VectorDecoder(3, 1), latent_size=3, k=2, optimizer=ADAM
            ),
            "faces",
        ),
        "vector_code": (
            tpugan.Autoencoder(
                encoder=networks.ConvEncoder(2, 2, code_size=3),
                decoder=networks.ConvDecoder(2, 2, code_size=3),
                optimizer=ADAM,
            ),
            "floats",
        ),
        "adversarial_vqvae": (
            tpugan.VQVAE(
                encoder=networks.ConvEncoder(3, 1),
                decoder=networks.ConvDecoder(3, 1),
                optimizer=ADAM,
                codebook_size=6,
                codebook_decay=0.5,
                adversarial_weight=0.5,
                adversarial_start=3,
                adversarial_loss=losses.LeastSquares(),
                discriminator=networks.DeviationDiscriminator(2, dropout=0.2, noise=0.1, hidden=4),
                discriminator_optimizer=SGD(0.05),
            ),
            "faces",
        ),
        "scalar_quantizer": (
            tpugan.VQVAE(
                encoder=networks.ResidualTranslator(2, 1, blocks=0),
                decoder=networks.UNet(2, 1),
                optimizer=SGD(0.05),
                scalar_levels=(3, 4, 5),
                adversarial=tpugan.Adversarial(discriminator=networks.DCGANDiscriminator(2, dropout=0.2)),
                discriminator_optimizer=SGD(0.05),
            ),
            "faces",
        ),
        "table": (
            tpugan.GAN(
                generator=networks.DenseDecoder(**dense),
                discriminator=networks.DenseEncoder(**dense, code_size=1),
                latent_size=2,
                penalties=[penalties.R1(1.0, every=2)],
                joint=True,
                **both(ADAM),
            ),
            "table",
        ),
        "signals": (
            tpugan.Autoencoder(
                encoder=networks.DenseEncoder(**dense, code_size=2),
                decoder=networks.DenseDecoder((5,), activation="relu"),
                optimizer=ADAM,
            ),
            "signals",
        ),
    }
    calls = {
        name: {"experiment": experiment(model, data[source])} for name, (model, source) in models.items()
    }
    # The highest error counts as the best, so that the first checkpoint stays the best as training goes on.
    first_is_best = [*(f"{name}=1" for name in (*EVERY_STEP, "keep_checkpoints")), "best_by=max:mse"]
    calls["adversarial_vqvae"]["overrides"] = calls["vector_code"]["overrides"] = first_is_best
    # A branch, with a parent and a changed setting in its record.
    parent = work / "parent"
    tpugan.train(**calls["signals"], model_dir=parent, steps=1, engine="distribute")
    calls["signals"] = {"branch_from": parent, "overrides": ["model.loss=l1"]}
    calls["cifar10_r3gan"] = recipe(
        "cifar10_r3gan",
        *("data.source=toy_faces:60", "data.size=8x8", "data.label=smiling"),
        *("precision=float32", "model.latent_size=4", "model.joint=true"),
        *(
            f"model.{x}.{y}"
            for x in ("generator", "discriminator")
            for y in ("group_size=2", "width=2", "blocks=1")
        ),
        *(f"model.{x}.{y}" for x in both(None) for y in ("epsilon=1e-3", "learning_rate.peak=0.01")),
    )
    calls["pix2pix"] = recipe(
        "pix2pix",
        *("data.source=toy_sketches:40", "data.size=8x6"),
        *("model.generator.width=2", "model.generator.depth=2", "model.discriminator.width=2"),
        *(f"model.{x}.epsilon=1e-3" for x in both(None)),
    )
    calls["vqvae"] = recipe(
        "vqvae",
        *("data.source=toy_faces:60", "data.size=8x8", "model.codebook_size=6"),
        *(f"model.{x}.{y}" for x in ("encoder", "decoder") for y in ("width=3", "depth=1")),
        *("model.optimizer.epsilon=1e-3", "model.optimizer.learning_rate.warmup=1", *first_is_best),
    )
    shutil.copy(FOLDER / "own_models" / "blends.py", work)
    return calls | {name: own_file(name, work) for name in ("blender", "tokenizer")}


# For each release: its runs, and the names of its data in `sources`.
PLANS = {
    "format1": (format1, "faces labelled pairs game two_blocks vectors unpaired frames_with_mean two_shards"),
    "fd6281c": (fd6281c, "faces labelled pairs points masked tars deep floats table signals"),
}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1) + "\n")


def make_caches(names, stored, work):
    data, expected = {}, {}
    for name in names:
        data[name] = sources.two_shards() if name == "two_shards" else sources.source(name, work)
        prepared = tpugan.data.prepare(data[name])
        expected[name] = {
            "folder": Path(prepared.path).name,
            "cache": observe.cache(prepared),
            "streams": observe.streams(prepared),
        }
        if name == "two_shards":
            shutil.rmtree(prepared.path)
    write_json(stored / "expected" / "caches.json", expected)
    return data


def make_runs(calls, stored, work):
    runs = work / "runs"
    for name, call in calls.items():
        tpugan.train(**{"engine": "distribute", **call}, model_dir=runs / name, steps=STORED_STEP)
        if "best_by=max:mse" in call.get("overrides", ()):
            tpugan.evaluate(runs / name, engine="distribute")
    if "gan" in calls:  # Ranked by an evaluator, so that the best checkpoint is not the latest.
        first, last = (
            x.metrics["generator_loss"] for x in tpugan.evaluate(runs / "gan", checkpoint="all").checkpoints
        )
        tpugan.evaluate(
            runs / "gan", checkpoint="all", best_by=f"{'min' if first < last else 'max'}:generator_loss"
        )
    # Event files are named after the host, and the report is written anew by each command.
    left_out = shutil.ignore_patterns("train", "validation", "report.html", ".*")
    shutil.copytree(runs, stored / "runs", ignore=left_out)
    # Runs record absolute paths. These lead nowhere, as in a run copied from another machine.
    for path in (stored / "runs").glob("*/*.json"):
        if not observe.read_json(path).get("modules"):  # The note that trusts modules covers their paths.
            path.write_text(path.read_text().replace(str(work), "/elsewhere"))
    for name in ("prepared", "trusted"):
        shutil.copytree(work / "home" / name, stored / "home" / name, ignore=shutil.ignore_patterns(".*"))


def record_run(name, call, stored, scratch):
    copies = (observe.Run(f"{stored.name}/{name}", scratch / name / x, scratch / "home") for x in "ab")
    run, resumed = copies
    arrays, expected = {"load": run.load(), "sample": {}}, {}
    if name != "classifier":  # It draws nothing.
        arrays["sample"] = run.sample()
    if (run.model_dir / "experiment_code.py").exists():
        arrays["grid"], expected["export"] = run.sample(grid=True), run.export()
    elif isinstance(call.get("experiment"), str):
        expected["call"] = call
    evaluation = run.evaluate(data=run.stand_in)
    expected["metrics"] = evaluation.metrics
    expected["best"] = vars(evaluation.best) if evaluation.best else None
    arrays["resume"], expected["logs"] = resumed.resume(data=resumed.stand_in)
    write_json(stored / "expected" / f"{name}.json", expected)
    flat = {f"{group}:{key}": values for group in arrays for key, values in arrays[group].items()}
    np.savez_compressed(stored / "expected" / f"{name}.npz", **flat)


def offered_classes():
    """The public settings that a model can hold, less the bases that are only for subclassing."""
    names = (
        "models",
        "networks",
        "optimizers",
        "losses",
        "penalties",
        "augment",
        "models.noise",
        "pretrained",
    )
    modules = [importlib.import_module(f"tpugan.{name}") for name in names]
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    settings = {
        name for name, x in public.items() if inspect.isclass(x) and issubclass(x, tpugan.config.Config)
    }
    bases = {"Model", "Architecture", "Optimizer", "Schedule", "Loss", "Penalty", "Augmentation", "Noise"}
    return sorted(settings - bases - {"Capabilities", "Objective"})


def store_manual(stored):
    """Each page of the installed checkout, with nothing but the blocks that its tests ran."""
    checkout = Path(tpugan.__file__).parents[1]
    (stored / "manual").mkdir()
    for page in [checkout / "README.md", *(checkout / "docs").glob("*.md")]:
        start = r"```sh\ntpugan-" if page.name == "README.md" else r"<!-- (?:test|file: \S+) -->\n+```"
        if blocks := re.findall(rf"^{start}.*?^```\n", page.read_text(), re.MULTILINE | re.DOTALL):
            (stored / "manual" / page.name).write_text("\n".join(blocks))


def main(release):
    (plan, names), stored = PLANS[release], FOLDER / release
    work = Path(tempfile.gettempdir(), f"tpugan-{release}")
    stored.mkdir()
    work.mkdir()
    os.environ["TPUGAN_HOME"] = str(work / "home")
    calls = plan(make_caches(names.split(), stored, work), work)
    make_runs(calls, stored, work)
    # From here on the runs are opened as the tests open them: copied, with their first home gone.
    shutil.rmtree(work)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TPUGAN_HOME"] = str(Path(scratch, "home"))
        observe.copy_home(release, Path(scratch, "home"))
        for name, call in calls.items():
            record_run(name, call, stored, Path(scratch))
    (stored / "classes.txt").write_text("".join(f"{name}\n" for name in offered_classes()))
    store_manual(stored)


if __name__ == "__main__":
    main(sys.argv[1])
