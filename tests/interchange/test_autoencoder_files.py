"""diffusers' and LDM's autoencoders: in, fine-tuned, used at any size, and out again."""

import dataclasses
import functools
import json
import re

import numpy as np
import pytest
import safetensors.numpy
import torch_files
from interchange.diffusers_reference import CONFIGS, RECORDED, SIZES, pictures, random_tensors
from PIL import Image
from pretrained.resnet_by_hand import random_resnet
from using.runs import save_run, some_pixels

import tpugan
from tpugan import UserError
from tpugan.checking.tracing import CoreStep, hollow_state
from tpugan.networks import LDMDecoder, LDMEncoder
from tpugan.run.checkpoints import Checkpoints
from tpugan.run.record import Record
from tpugan.run.trained import TrainedRun
from tpugan.serving import coding
from tpugan.state import State

WEIGHTS = "diffusion_pytorch_model.safetensors"
TINY = {"widths": (4, 4), "blocks": 1, "groups": 2, "attention": False}
# From diffusers' names to LDM's, for two levels.
LDM_NAMES = [
    (r"up_blocks\.(\d)", lambda match: f"up.{1 - int(match[1])}"),
    (r"down_blocks", "down"),
    (r"mid_block\.resnets\.(\d)", lambda match: f"mid.block_{int(match[1]) + 1}"),
    (r"mid_block\.attentions\.0", "mid.attn_1"),
    (r"samplers\.0", "sample"),
    *{"resnets": "block", "attentions": "attn", "conv_shortcut": "nin_shortcut"}.items(),
    *{"conv_norm_out": "norm_out", "group_norm": "norm", "to_out.0": "proj_out", "to_": ""}.items(),
]


@functools.cache
def recorded():
    return dict(np.load(RECORDED))


def tensors_of(name):
    return random_tensors(json.loads(str(recorded()[f"{name} shapes"])))


def ldm_tensors(name, prefix=""):
    tensors = {}
    for key, values in tensors_of(name).items():
        is_matrix = "attentions" in key and values.ndim == 2
        for pattern, replacement in LDM_NAMES:
            key = re.sub(pattern, replacement, key)
        tensors[prefix + key] = values[..., None, None] if is_matrix else values
    return tensors


def saved(folder, name, tensors=None, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({**CONFIGS[name], **settings}))
    safetensors.numpy.save_file(tensors or tensors_of(name), folder / WEIGHTS)
    return folder


def exported(run, out):
    tpugan.export(run, out, format="diffusers")
    return json.loads((out / "config.json").read_text()), safetensors.numpy.load_file(out / WEIGHTS)


def assert_same_bits(found, expected):
    assert {k: (x.shape, x.tobytes()) for k, x in found.items()} == {
        k: (x.shape, x.tobytes()) for k, x in expected.items()
    }


@pytest.fixture(scope="session")
def imported(shared, tmp_path_factory):
    def make(name, folder):
        tpugan.import_model(saved(tmp_path_factory.mktemp("source"), name), folder)

    return functools.cache(lambda name: shared(f"imported_{name}", functools.partial(make, name)))


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    model = tpugan.SpatialVAE(encoder=LDMEncoder(**TINY), decoder=LDMDecoder(**TINY))
    return save_run(tmp_path_factory.mktemp("tokenizer"), model)


@pytest.mark.parametrize(
    "name",
    [pytest.param("kl", marks=pytest.mark.both_versions), "flux", pytest.param("vq", marks=pytest.mark.slow)],
)
def test_an_import_gives_diffusers_codes_and_pictures(imported, name):
    model, size = tpugan.load(imported(name)), SIZES[name != "flux"]
    if name == "vq":
        found = {"code": model.encode(pictures(name, size))}
        found["picture"] = model.detokenize(model.tokenize(pictures(name, size)))
    else:
        found = dict(
            zip(("code", "variance"), model.encode(pictures(name, size), variance=True), strict=True)
        )
        found["picture"] = model.decode(found["code"])
    for key, values in found.items():
        np.testing.assert_allclose(values, recorded()[f"{name} {size} {key}"], 1e-4, 1e-4, err_msg=key)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_round_trip_returns_every_tensor_and_setting(imported, name, tmp_path):
    config, tensors = exported(imported(name), tmp_path / "out")
    assert_same_bits(tensors, tensors_of(name))
    assert {"scaling_factor": 0.18215, **CONFIGS[name]}.items() <= config.items()


def test_the_older_names_of_attention_and_float16_are_read(tmp_path):
    half = {key: x.astype(np.float16) for key, x in tensors_of("kl").items()}
    older = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}
    renamed = {re.sub("|".join(older), lambda match: older[match[0]], key): x for key, x in half.items()}
    tpugan.import_model(saved(tmp_path / "source", "kl", renamed), tmp_path / "run")
    _, tensors = exported(tmp_path / "run", tmp_path / "out")
    assert_same_bits(tensors, {key: x.astype(np.float32) for key, x in half.items()})


def test_ldm_s_file_gives_the_same_model_and_no_guessed_scale(tmp_path):
    safetensors.numpy.save_file(
        {**ldm_tensors("kl"), "loss.logvar": np.zeros(1)}, tmp_path / "ae.safetensors"
    )
    notes = tpugan.import_model(tmp_path / "ae.safetensors", tmp_path / "run").notes
    assert "1 of 'loss'" in notes[0]
    config, tensors = exported(tmp_path / "run", tmp_path / "out")
    assert_same_bits(tensors, tensors_of("kl"))
    assert config["scaling_factor"] is None


def test_a_whole_checkpoint_gives_its_autoencoder_and_says_what_it_left_out(tmp_path):
    others = {"model.diffusion_model.out.bias": np.float32([1]), "scale_factor": np.float32(0.5)}
    state = {
        key: torch_files.Tensor(x) for key, x in (ldm_tensors("vq", "first_stage_model.") | others).items()
    }
    (tmp_path / "model.ckpt").write_bytes(
        torch_files.torch_zip({"state_dict": state, "optimizer_states": []})
    )
    first, second = tpugan.import_model(tmp_path / "model.ckpt", tmp_path / "run").notes
    assert first.endswith(": 1 of 'model'.")
    assert "optimizer_states" in second
    config, tensors = exported(tmp_path / "run", tmp_path / "out")
    assert_same_bits(tensors, tensors_of("vq"))
    assert {**CONFIGS["vq"], "scaling_factor": 0.5}.items() <= config.items()


def test_float8_is_refused_only_in_the_autoencoder(tmp_path):
    def with_float8(name):
        content = safetensors.numpy.save({**ldm_tensors("vq", "vae."), name: np.zeros(2, np.uint8)})
        length = int.from_bytes(content[:8], "little")
        header = content[8 : 8 + length].replace(b'"U8"', b'"F8_E4M3"')
        path = tmp_path / f"{name}.safetensors"
        path.write_bytes(len(header).to_bytes(8, "little") + header + content[8 + length :])
        return path

    with pytest.raises(UserError, match="of the type 'F8_E4M3'"):
        tpugan.import_model(with_float8("vae.quant_conv.bias"), tmp_path / "run")
    assert "1 of 'model'" in tpugan.import_model(with_float8("model.bias"), tmp_path / "run").notes[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"act_fn": "relu"}, "act_fn='relu'"),
        ({"norm_type": "spatial"}, "norm_type='spatial'"),
        ({"out_channels": 3}, "out_channels=3"),
        ({"up_block_types": ["UpBlock2D"] * 2}, "up_block_types="),
        ({"block_out_channels": "wide"}, "block_out_channels='wide'"),
        ({"norm_num_groups": 3}, "a divisor of every width"),
        ({"use_quant_conv": True}, "lacks the tensor quant_conv.weight"),
        ({"layers_per_block": 1}, "no place for"),
    ],
)
def test_another_architecture_is_refused_with_what_differs(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        tpugan.import_model(saved(tmp_path / "source", "flux", **settings), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_fine_tuning_trains_the_decoder_alone_on_crops(imported, tmp_path):
    random_resnet(tmp_path / "resnet", stages=1)
    overrides = [f"model.perceptual.features.weights_file={tmp_path / 'resnet'}", "model.perceptual.stages=1"]
    np.save(data := str(tmp_path / "pictures.npy"), some_pixels(8, (10, 12, 3)))
    run = tmp_path / "run"
    tpugan.train(
        branch_from=imported("vq"),
        model_dir=run,
        data=data,
        steps=2,
        overrides=overrides,
        engine="distribute",
    )
    before, after = (Checkpoints(str(x)).read_latest() for x in (imported("vq"), run))
    assert {key.split("/")[0] for key in before if (before[key] != after[key]).any()} == {
        "global_step",
        "decoder",
    }
    assert {key.split("/")[2] for key in after if key.startswith("optimizers")} == {"updates", "decoder"}
    assert TrainedRun(run).setup.data.image_shape == (8, 8, 3)


def test_one_setting_frees_the_encoder(imported):
    freed = TrainedRun(imported("flux")).experiment.overridden(overrides="model.freeze_encoder=False")
    (updater,) = State(freed.setup(tpugan.DataSpec.of_images(8, 8, 1))).updaters.values()
    assert {path.split("/")[0] for path in updater.variables} == {"encoder", "decoder"}


@pytest.mark.slow
def test_an_import_is_scored_on_small_pictures_at_their_own_size(imported, tmp_path, model_hub):
    images = pictures("flux", SIZES[0])
    np.save(tmp_path / "pictures.npy", np.rint(255 * images).astype(np.uint8))
    found = tpugan.evaluate(imported("flux"), data=str(tmp_path / "pictures.npy"), metrics=["psnr"])
    errors = np.mean((recorded()[f"flux {SIZES[0]} picture"] - images) ** 2, (1, 2, 3))
    assert found.metrics["psnr"] == pytest.approx(np.mean(-10 * np.log10(errors)), abs=0.05)


@pytest.mark.jax
def test_the_fine_tuning_step_exports_for_tpu_and_cuda(imported):
    from tpugan.engines.jax_programs import export_train_steps

    run = TrainedRun(imported("kl"))
    setup = run.experiment.overridden(overrides="model.perceptual=none").setup(run.setup.data)
    assert setup.data.image_shape == (256, 256, 3)
    program = CoreStep(hollow_state(setup), "train", 2, 2).lower()
    assert "stablehlo.all_reduce" in export_train_steps(program, 2, ["tpu", "cuda"]).mlir_module()


def test_a_tokenizer_that_was_trained_here_scales_its_codes_to_a_deviation_of_one(tokenizer, tmp_path):
    images = next(TrainedRun(tokenizer).data().read("train", 1000))["image"]
    mean, variance = tpugan.load(tokenizer).encode(images, variance=True)
    drawn = np.random.default_rng(0).normal(mean, variance**0.5, (20, *mean.shape))
    config, _ = exported(tokenizer, tmp_path / "out")
    assert (config["scaling_factor"] * drawn).std() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "stated",
    [
        {},
        {"scaling_factor": 9.0, "shift_factor": 5.0},
        {"scaling_factor": 0.5, "latents_mean": (5.0,) * 4, "latents_std": (9.0,) * 4},
    ],
    ids=["nothing", "shift", "by channel"],
)
def test_an_import_whose_encoder_was_freed_has_its_codes_measured_anew(imported, tokenizer, stated, tmp_path):
    model = TrainedRun(tokenizer).setup.model.replace(pipeline=tpugan.Pipeline(force_upcast=False, **stated))
    run = str(save_run(tmp_path / "run", model))
    dataclasses.replace(Record.read(run), origin=Record.read(str(imported("flux"))).origin).write(run, None)
    images = next(TrainedRun(run).data().read("train", 1000))["image"]
    mean, variance = tpugan.load(run).encode(images, variance=True)
    drawn = np.random.default_rng(0).normal(mean, variance**0.5, (200, *mean.shape)).reshape(-1, 4)
    config, _ = exported(run, tmp_path / "out")
    assert config["force_upcast"] is False
    if "latents_std" in stated:
        assert config["scaling_factor"] == 0.5
        np.testing.assert_allclose(config["latents_mean"], drawn.mean(0), atol=0.01)
        np.testing.assert_allclose(config["latents_std"], drawn.std(0), rtol=0.01)
    else:
        assert (config["scaling_factor"] * drawn).std() == pytest.approx(1, abs=0.01)
        assert config["shift_factor"] == (pytest.approx(drawn.mean(), abs=0.01) if stated else None)


def test_other_networks_are_not_exported(dense_run, tmp_path):
    with pytest.raises(UserError, match="is for a SpatialVAE or a VQVAE"):
        exported(dense_run, tmp_path / "out")


@pytest.mark.slow
def test_files_of_codes_keep_each_picture_s_size_and_label(tokenizer, tmp_path):
    sizes = {"cats/a.png": (12, 6), "cats/b.png": (4, 10), "dogs/c.png": (12, 6)}
    images = {name: some_pixels(1, (*size, 3), seed)[0] for seed, (name, size) in enumerate(sizes.items())}
    for name, pixels in images.items():
        (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "pets" / name)
    written = tpugan.sample(tokenizer, tmp_path / "codes", data=tmp_path / "pets", encode=True).files
    assert sorted(written) == [str(tmp_path / "codes" / x) for x in ("codes_2x5.npz", "codes_6x3.npz")]
    codes, model = np.load(max(written)), tpugan.load(tokenizer)
    assert codes["name"].tolist() == ["cats/a.png", "dogs/c.png"]
    assert codes["class_names"][codes["label"]].tolist() == ["cats", "dogs"]
    tall = [images[name] for name in codes["name"]]
    np.testing.assert_allclose(
        [codes["code"], codes["variance"]], model.encode(tall, variance=True), atol=1e-5
    )
    decoded = tpugan.sample(tokenizer, tmp_path / "decoded", decode=max(written)).files
    np.testing.assert_allclose(
        [np.array(Image.open(x)) for x in decoded], 255 * model.reconstruct(tall), atol=0.51
    )
    assert model.reconstruct(some_pixels(1, (11, 5, 3))).shape == (1, 11, 5, 3)
    with pytest.raises(UserError, match="one size at a time"):
        model.encode(list(images.values()))


@pytest.mark.parametrize("blends", [True, False])
def test_tiles_join_to_the_whole_and_never_grow(monkeypatch, blends):
    monkeypatch.setattr(coding, "WHOLE_PIXELS", 256)
    monkeypatch.setattr(coding, "TILE", 16)
    seen = set()

    def run(name, given):
        seen.add(given.shape[:2])
        if name == "decode":
            return {"output": given.repeat(2, 0).repeat(2, 1)}
        return {"code": given[::2, ::2], **({} if blends else {"tokens": given[::2, ::2, 0].astype(int)})}

    picture, coder = np.random.default_rng(0).uniform(0, 99, (45, 62, 3)), coding.Coder(run, 2, blends)
    found = coder("encode", picture)
    np.testing.assert_allclose(found["code"], picture[:44:2, ::2])
    assert blends or (found["tokens"] == picture[:44:2, ::2, 0].astype(int)).all()
    np.testing.assert_allclose(
        coder("decode", found["code"])["output"], run("decode", found["code"])["output"]
    )
    assert seen == {(16, 16), (8, 8), (22, 31)}
