"""Model directories that a release made still open, sample, evaluate and resume as they did."""

import json
import re
import shutil

import numpy as np
import pytest
from released import observe
from released.observe import FOLDER, RELEASES, STORED_STEP, read_json

import tpugan
from tpugan.run.scores import ScoreBook

NAMES = [f"{x}/{run.name}" for x in RELEASES for run in sorted((FOLDER / x / "runs").iterdir())]
QUICK = ("format1/gan", "format1/coder", "fd6281c/vqvae", "fd6281c/tokenizer")
# Every run is loaded on both versions of Keras, which checks its variables' names. These do the rest there too.
ON_BOTH_VERSIONS = ("format1/sketcher", "fd6281c/tokenizer")
# Their best checkpoint is the one at step 1.
RANKED = (
    "format1/gan",
    "fd6281c/adversarial_vqvae",
    "fd6281c/tokenizer",
    "fd6281c/vector_code",
    "fd6281c/vqvae",
)

# Rounding may flip a ReLU's gate, which moves an update by far less than another noise or default does.
UPDATE_TOLERANCE = 0.02
# These score uint8 samples, where rounding may tip a pixel to the next level.
SAMPLE_SCORES = re.compile("distance|diversity|precision|recall|density|coverage|copies|wasserstein")


def runs(names=NAMES):
    def marks(name):
        yield from () if name in QUICK else [pytest.mark.slow]
        yield from [pytest.mark.both_versions] if name in ON_BOTH_VERSIONS else ()

    return pytest.mark.parametrize("name", [pytest.param(name, marks=list(marks(name))) for name in names])


def released(name):
    return read_json(FOLDER / f"{name.replace('/', '/expected/')}.json")


def released_arrays(name, group):
    with np.load(FOLDER / f"{name.replace('/', '/expected/')}.npz") as arrays:
        return {key.partition(":")[2]: arrays[key] for key in arrays if key.startswith(f"{group}:")}


def snapshot(folder):
    """The time and content of all that is in a folder. A folder's own time shows a file that came and went."""
    return {
        str(path.relative_to(folder)): (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


def assert_same_arrays(found, expected):
    for key, values in expected.items():
        assert (found[key].shape, found[key].dtype) == (values.shape, values.dtype), key
        allowed = 1 if values.dtype.kind == "u" else 2e-5
        # A table's columns are the fields of its type.
        pairs = [(found[key][x], values[x]) for x in values.dtype.names or ()] or [(found[key], values)]
        for now, then in pairs:
            np.testing.assert_allclose(now.astype(float), then, rtol=1e-4, atol=allowed, err_msg=key)


def assert_same_files(found, expected):
    """A picture's name has since lost the ending of its original."""
    expected = {name.replace(".png.png", ".png"): values for name, values in expected.items()}
    assert found.keys() == expected.keys()
    assert_same_arrays(found, expected)


def assert_same_metrics(found, expected, tolerance):
    for name, value in expected.items():
        relative, absolute = (0.03, 1e-3) if SAMPLE_SCORES.search(name) else (tolerance, tolerance / 10)
        assert found[name] == pytest.approx(value, rel=relative, abs=absolute), name


def assert_same_updates(found, expected, start):
    assert {name: (x.shape, x.dtype) for name, x in found.items()} == {
        name: (x.shape, x.dtype) for name, x in expected.items()
    }
    for name, values in expected.items():
        # The second term is all that a variable with no gradient moves by.
        allowed = UPDATE_TOLERANCE * np.linalg.norm(values - start[name]) + 2e-6 * np.sqrt(values.size)
        assert np.linalg.norm(found[name] - values) <= allowed, name


def assert_resumes(run, name, **call):
    start = observe.checkpoint(run.model_dir, STORED_STEP)
    weights, logs = run.resume(**call)
    assert_same_updates(weights, released_arrays(name, "resume"), start)
    for line, values in released(name)["logs"].items():
        assert_same_metrics(logs[line], values, 2e-3)


def assert_keeps_its_ranking(run, name):
    """After a resume. If the release's scores were orphaned, only the new checkpoints would be ranked."""
    if any(FOLDER.glob(f"{name.replace('/', '/runs/')}/scores/ranking-*")):
        # A warm start or a branch also has the checkpoint that it began with, which was never scored.
        scored = [*run.model_dir.glob(f"model.ckpt-[{1 if name in RANKED else STORED_STEP}-9].index")]
        assert {best.among for best in ScoreBook(str(run.model_dir)).winners()} == {len(scored)}
    if name in RANKED and name != "format1/gan":  # There a later checkpoint rightly wins.
        assert tpugan.load(run.model_dir, "best").step == STORED_STEP - 1


@runs()
@pytest.mark.both_versions
def test_it_loads_and_writes_nothing(name, stored_run):
    run = stored_run(name)
    before = snapshot(run.model_dir)
    # A heat map is now drawn by the threshold. The errors that it shows are compared like all else.
    expected = {key: x for key, x in released_arrays(name, "load").items() if key != "predict/heat_map"}
    assert_same_arrays(run.load(), expected)
    assert snapshot(run.model_dir) == before  # So a read-only run opens.


@runs()
def test_it_samples_and_evaluates_and_writes_only_scores(name, stored_run):
    run, expected = stored_run(name), released(name)
    before = snapshot(run.model_dir)
    if name == "fd6281c/feature_autoencoder":  # Its samples are heat maps.
        shapes = [
            {key: x.shape for key, x in files.items()}
            for files in (run.sample(), released_arrays(name, "sample"))
        ]
        assert shapes[0] == shapes[1]
    elif name != "format1/classifier":
        assert_same_files(run.sample(), released_arrays(name, "sample"))
    if "export" in expected:  # A model of the user's own.
        signatures = observe.plain(run.export())
        assert observe.without_additions(signatures, expected["export"]) == expected["export"]
        assert next(iter(signatures)) == next(iter(expected["export"]))  # The first is the default.
        # A row of samples has since gained their numbers below it.
        sheets = released_arrays(name, "grid")
        assert_same_files({key: x[: len(sheets[key])] for key, x in run.sample(grid=True).items()}, sheets)
    assert snapshot(run.model_dir) == before

    evaluation = run.evaluate(rescore=True)
    assert evaluation.step == STORED_STEP
    assert_same_metrics(evaluation.metrics, expected["metrics"], 2e-4)
    after = snapshot(run.model_dir)
    changed = {path.partition("/")[0] for path in {*before, *after} if before.get(path) != after.get(path)}
    assert changed <= {".", "scores", "report.html"}


@runs()
def test_it_resumes(name, stored_run):
    """A built-in experiment by the call that began it, and any other from its folder alone."""
    run = stored_run(name)
    assert_resumes(run, name, **released(name).get("call", {}))
    assert_keeps_its_ranking(run, name)


@runs(["format1/coder", "fd6281c/blender", "fd6281c/tokenizer"])
def test_it_resumes_with_the_file_that_began_it(name, stored_run):
    run = stored_run(name)
    for module in run.model_dir.glob("experiment_modules/*.py"):
        shutil.copy(module, run.folder)
    file = shutil.copy(run.model_dir / "experiment_code.py", run.folder / f"{run.model_dir.name}.py")
    assert_resumes(run, name, experiment=file)
    assert_keeps_its_ranking(run, name)
    # Its record is now today's, and must still give the networks that it was trained with.
    if name not in RANKED:  # Those keep only their best and their latest checkpoint.
        assert_same_arrays(run.load(STORED_STEP), released_arrays(name, "load"))


@pytest.mark.slow
@pytest.mark.estimator
def test_it_resumes_on_the_estimator(stored_run):
    assert_resumes(stored_run("format1/autoencoder"), "format1/autoencoder", engine="estimator")


# A VQVAE with a discriminator now also gets a Fréchet distance by default, which no release stored for it.
@pytest.mark.parametrize("name", ["format1/gan", "fd6281c/vector_code", "fd6281c/vqvae"])
def test_the_stored_scores_and_the_best_checkpoint_are_found(name, stored_run):
    run, expected = stored_run(name), released(name)
    evaluation = run.evaluate()
    assert evaluation.stored
    assert evaluation.metrics == expected["metrics"]
    assert {key: getattr(evaluation.best, key) for key in expected["best"]} == expected["best"]
    assert tpugan.load(run.model_dir, "best").step == STORED_STEP - 1


def test_a_run_whose_source_is_gone_samples_from_its_cache(stored_run):
    run = stored_run("fd6281c/signals")
    held_out = next(tpugan.data.prepare(tpugan.Data(run.cache)).read("validation", 2))["image"]
    (path,) = tpugan.sample(run.model_dir, run.folder / "out", count=2).files
    np.testing.assert_allclose(np.load(path), tpugan.load(run.model_dir).reconstruct(held_out), rtol=1e-5)


@pytest.mark.slow
def test_the_same_file_and_seed_train_the_same_run(stored_run):
    run = stored_run("format1/colourist")
    again = run.folder / "again"
    tpugan.train(
        run.model_dir / "experiment_code.py", model_dir=again, steps=STORED_STEP, engine="distribute"
    )
    assert_same_arrays(observe.checkpoint(again, STORED_STEP), observe.checkpoint(run.model_dir, STORED_STEP))


@pytest.mark.slow
def test_a_warm_start_takes_what_it_took(stored_run):
    source, warmed = stored_run("format1/vqvae"), stored_run("format1/denoising")
    experiment = tpugan.Experiment(tpugan.load(warmed.model_dir).model, warmed.cache, batch_size=8, seed=3)
    again = warmed.folder / "again"
    result = tpugan.train(
        experiment, model_dir=again, steps=1, warm_start=source.model_dir, engine="distribute"
    )
    expected = read_json(warmed.model_dir / "warm_start.json")
    assert expected["copied"]
    for name in ("step", "copied", "skipped", "unused"):
        assert getattr(result.warm_start, name) == expected[name]
    assert_same_arrays(observe.checkpoint(again, 0), observe.checkpoint(warmed.model_dir, 0))


def stored_settings(releases):
    """Each object in the records of these releases."""
    found = []
    for path in (path for x in releases for path in (FOLDER / x).glob("runs/*/experiment.json")):
        json.loads(path.read_text(), object_hook=found.append)
    return found


@pytest.mark.parametrize("release", RELEASES)
def test_the_runs_cover_the_classes_of_each_release(release):
    used = {x.get("@type") for x in stored_settings(RELEASES[: RELEASES.index(release) + 1])}
    offered = set((FOLDER / release / "classes.txt").read_text().split())
    assert "UNet" in offered
    assert offered - used == set()


def test_the_runs_cover_both_forms_of_each_class_that_had_two():
    forms = {
        (x["@type"], flag, x[flag])
        for x in stored_settings(["fd6281c"])
        for flag in ("reference", "normalize_error")
        if flag in x
    }
    assert len(forms) == 2 * 10
    assert forms == {(kind, flag, not value) for kind, flag, value in forms}
