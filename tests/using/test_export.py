import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tiny import latest_weights
from using import runs

from tpugan import UserError
from tpugan.cli import export as command
from tpugan.errors import RunError
from tpugan.interchange.exporting import export
from tpugan.serving import onnx_export
from tpugan.serving.loading import load

AUTOENCODER = ["reconstruct", "encode", "decode"]
SIGNATURES = {
    "conditional": ["generate", "sample"],
    "vae": ["generate", "sample", *AUTOENCODER],
    "vqvae": [*AUTOENCODER, "tokenize", "detokenize"],
    "denoiser": AUTOENCODER,
    "pix2pix": ["translate"],
    "cyclegan": ["translate"],
    "points_gan": ["generate", "sample"],
    "classifier": ["predict"],
    "grainy": ["generate", "sample"],
    "own_noise": ["sample"],
}
DRAW_NOISE = ("grainy", "own_noise")


def inputs_and_answer(model, signature, count):
    """A signature's inputs, and what tpugan.load makes of them."""
    images = (runs.some_pixels(count) / 255).astype(np.float32)
    labels = (
        {"label": np.arange(count, dtype=np.int32)[::-1] % 3} if "label" in model.model.predict_fields else {}
    )
    if signature == "generate":
        inputs = {"latent": model.latents(count, seed=count), **labels}
        return inputs, {"output": model.generate(**inputs)}
    if signature == "sample":
        inputs = {"index": np.arange(count) + 3, "seed": np.int64(11), **labels}
        return inputs, {"output": model.generate(count, seed=11, start=3, **labels)}
    if signature == "decode":
        return {"code": model.encode(images)}, {"output": model.decode(model.encode(images))}
    if signature == "tokenize":
        return {"image": images}, {"tokens": model.tokenize(images)}
    if signature == "detokenize":
        return {"tokens": model.tokenize(images)}, {"output": model.detokenize(model.tokenize(images))}
    if signature == "predict":
        return {"image": images}, model.predict(image=images)
    return {"image": images}, {
        "code" if signature == "encode" else "output": getattr(model, signature)(images)
    }


@pytest.mark.slow
@pytest.mark.parametrize("format", ["saved_model", "onnx"])
def test_exports_match_load_in_a_process_without_tpugan(run, tmp_path, format):
    calls, answers = [], []
    for name, signatures in SIGNATURES.items():
        if format == "onnx" and name in DRAW_NOISE:
            continue
        whole = export(run(name), tmp_path / name, format=format)
        assert list(whole.signatures) == (signatures[:1] if format == "onnx" else signatures)
        paths = dict.fromkeys(whole.signatures, whole.out)
        if format == "onnx" and name == "vqvae":
            paths |= {s: export(run(name), tmp_path / f"{s}.onnx", signature=s).out for s in signatures[1:]}
        model = load(run(name))
        for signature, path in paths.items():
            for count in (1, 5):
                inputs, answer = inputs_and_answer(model, signature, count)
                calls.append((path, signature, str(tmp_path / f"{name}-{signature}-{count}.npz")))
                np.savez(calls[-1][2], **inputs)
                answers.append(answer)
    (tmp_path / "calls.json").write_text(json.dumps(calls))
    script = Path(__file__).with_name("run_exports.py")
    done = subprocess.run(
        [sys.executable, script, format, tmp_path / "calls.json"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    gaps = []
    for (_, _, arrays), answer in zip(calls, answers, strict=True):
        with np.load(f"{arrays}.out.npz") as results:
            assert set(results) == set(answer)
            for key, values in answer.items():
                assert results[key].shape == values.shape and values.std() > 1e-3, arrays
                np.testing.assert_allclose(results[key], values, atol=1e-4, rtol=0, err_msg=arrays)
                gaps.append(np.abs(results[key] - values).max())
    print(f"{format}: {len(calls)} calls, largest difference {max(gaps):.1e}")


@pytest.mark.both_versions
def test_a_saved_model_holds_the_averaged_generator_alone(run, tmp_path, capsys):
    assert command.main([f"--model_dir={run('averaged')}", f"--out={tmp_path}"]) == 0
    assert "generate(latent: float32[N, 4]) -> output: float32[N, 8, 8, 3]" in capsys.readouterr().out
    loaded, stored = tf.saved_model.load(str(tmp_path)), latest_weights(run("averaged"))
    averaged = {name for name in stored if name.startswith("averaged_generator/")}
    assert any("moving_mean" in name for name in averaged)
    assert loaded.weights.keys() - {"global_step"} == averaged
    for name in averaged:
        np.testing.assert_array_equal(loaded.weights[name], stored[name])
    inputs, answer = inputs_and_answer(load(run("averaged")), "generate", 3)
    np.testing.assert_allclose(
        loaded.signatures["serving_default"](**inputs)["output"], answer["output"], atol=1e-4
    )


@pytest.mark.both_versions
def test_an_export_replaces_an_earlier_one_whole_or_not_at_all(run, tmp_path, monkeypatch):
    def exported_model():
        assert [path.name for path in tmp_path.iterdir()] == ["out"]
        return json.loads((tmp_path / "out/assets.extra/tpugan.json").read_text())["model"]

    def fail_to_publish(old, new, rename=tf.io.gfile.rename, **options):
        if Path(old, "saved_model.pb").exists() and new == str(tmp_path / "out") and not failed:
            failed.append(old)
            raise OSError("No space left on device")
        rename(old, new, **options)

    export(run("classifier"), tmp_path / "out")
    failed = []
    monkeypatch.setattr(tf.io.gfile, "rename", fail_to_publish)
    with pytest.raises(RunError, match="No space left"):
        export(run("own_noise"), tmp_path / "out")
    assert exported_model() == "Classifier"
    export(run("own_noise"), tmp_path / "out")
    assert exported_model() == "OwnNoiseGAN"

    (tmp_path / "out/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="did not write"):
        export(run("classifier"), tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "out", "options", "message"),
    [
        ("dense_gan", "x", {"format": "onx"}, "Did you mean 'onnx'"),
        ("dense_gan", "x", {"signature": "encode"}, "no signature 'encode'"),
        ("dense_gan", "notes.txt", {}, "is a file"),
        ("dense_gan", "notes.txt", {"format": "onnx"}, "did not write it"),
        ("dense_gan", "x.safetensors", {}, "no .safetensors file"),
        ("dense_gan", "", {"format": "onnx"}, "is a folder"),
        ("dense_gan", "x.onnx", {"signature": "sample"}, "draws noise.*--signature=generate"),
        ("grainy", "x.onnx", {}, "draws noise.*--format=saved_model"),
        ("bessel", "x.onnx", {}, "could not convert.*BesselI0e"),
    ],
)
@pytest.mark.both_versions
def test_mistakes_are_explained_and_write_nothing(run, tmp_path, name, out, options, message):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=message):
        export(run(name), tmp_path / out, **options)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_a_missing_extra_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(UserError, match="needs the 'onnx' extra"):
        export(tmp_path / "no run", tmp_path / "x.onnx")


@pytest.mark.both_versions
def test_a_conversion_that_computes_something_else_is_not_written(run, tmp_path, monkeypatch):
    earlier = Path(export(run("points_gan"), tmp_path / "x.onnx").out).read_bytes()
    faithful = onnx_export._run
    for spoil in (lambda x: x + 0.01, lambda x: x * np.nan, lambda x: x[:1]):
        monkeypatch.setattr(onnx_export, "_run", lambda *x, f=spoil: {"output": f(faithful(*x)["output"])})
        with pytest.raises(UserError, match=r"differs from TensorFlow's.*--format=saved_model"):
            export(run("dense_gan"), tmp_path / "x.onnx")
    signs = iter((1, -1))  # Only a quantizer has an excuse for being wrong once.
    monkeypatch.setattr(onnx_export, "_run", lambda *x: {"output": next(signs) * faithful(*x)["output"]})
    with pytest.raises(UserError, match="was not written"):
        export(run("dense_gan"), tmp_path / "x.onnx")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"x.onnx": earlier}


def test_an_export_replaces_nobody_else_s_file(run, tmp_path):
    import onnx

    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "mine", [], [])), tmp_path / "x.onnx")
    with pytest.raises(UserError, match="did not write"):
        export(run("dense_gan"), tmp_path / "x.onnx")
    assert onnx.load(tmp_path / "x.onnx").graph.name == "mine"
    export(run("dense_gan"), tmp_path / "out", signature="generate")
    for folder in ("assets", "assets.extra", "variables"):
        (mine := tmp_path / "out" / folder / "mine.txt").write_text("mine")
        with pytest.raises(UserError, match=f"{folder}/mine.txt"):
            export(run("dense_gan"), tmp_path / "out")
        mine.unlink()
