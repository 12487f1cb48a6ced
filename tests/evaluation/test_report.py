import html
import json
import math
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import stand_in
import tiny
from PIL import Image

import tpugan
from tpugan import files, report
from tpugan.models.conditional_gan import ConditionalGAN
from tpugan.report.advice import advice
from tpugan.report.charts import chart
from tpugan.report.page import TEMPLATES, _charts
from tpugan.run.scores import Best, Result, ScoreBook
from tpugan.training.loop import TrainingLoop

CLASSES = ["<script>", '"><img src=x> & </table>']

# Opens the report in a frame, moves its slider, and writes what a reader would see.
DRIVER = """<!DOCTYPE html><iframe src="report.html" width="1200" height="800"></iframe><pre></pre><script>
addEventListener("load", () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const shown = () => [
    page.querySelector("#sheets output").textContent,
    ...all("#sheets img").filter((image) => image.offsetWidth).map((image) => image.alt),
  ];
  const seen = { before: shown() }, slider = page.querySelector("#sheets input");
  slider.value = 0;
  slider.dispatchEvent(new Event("input"));
  seen.after = shown();
  seen.images = all("img").map((image) => image.naturalWidth);
  seen.scripts = all("script").length;
  seen.classes = all("#classes td:first-child").map((cell) => cell.textContent);
  seen.settings = all("#experiment td").map((cell) => cell.textContent);
  seen.charts = Object.fromEntries(all(".charts figure").map((figure) => [
    figure.querySelector("b").textContent, figure.querySelector("polyline").getBBox().width,
  ]));
  seen.overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
  document.querySelector("pre").textContent = JSON.stringify(seen);
});
</script>"""


def seen_in_chromium(folder, give_up):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        give_up("Chromium is not on PATH. Install Debian's chromium")
    (folder / "driver.html").write_text(DRIVER)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--allow-file-access-from-files"),
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    line = [browser, *flags, "--dump-dom", (folder / "driver.html").as_uri()]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120)
    found = re.search(r"<pre>(.+?)</pre>", done.stdout, re.DOTALL)
    assert found, done.stderr
    return json.loads(html.unescape(found[1]))


@pytest.mark.slow
def test_the_page_works_alone_in_a_browser_and_names_stay_text(tmp_path, give_up, opened):
    images = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
    data = tpugan.Data.from_arrays(images, np.arange(40) % 2, class_names=CLASSES, validation=0.5)
    model = ConditionalGAN(**tiny.small_gan().settings())
    experiment = tiny.small_experiment(model, data=data, validate_every=1, log_every=1)
    tpugan.train(experiment, model_dir=tmp_path / "run", engine="distribute")
    tpugan.evaluate(tmp_path / "run", engine="distribute")
    shutil.copy(tmp_path / "run" / "report.html", tmp_path)

    seen = seen_in_chromium(tmp_path, give_up)
    assert seen["before"] == ["step 3 (best)", "Samples at step 3 (best)"]
    assert seen["after"] == ["step 1", "Samples at step 1"]
    assert seen["images"] == [103, 103, 103]  # Eight cells, each as wide as a number of two digits.
    assert (seen["scripts"], seen["overflow"]) == (1, 0)
    assert seen["classes"] == CLASSES
    assert {*CLASSES, "model.latent_size", "ConditionalGAN"} <= set(seen["settings"])
    for name in ("frechet_distance", "diversity", "generator_loss", "seconds_per_step"):
        assert seen["charts"][name] > 100


def test_eval_brings_the_page_up_to_date(gan):
    page = gan / "report.html"
    assert "frechet_distance" in page.read_text()
    assert "sliced_wasserstein" not in page.read_text()
    tpugan.evaluate(gan, engine="distribute")
    assert "sliced_wasserstein" in page.read_text()
    assert not re.search(r'(src|href)="(?!data:)', page.read_text())


def test_training_keeps_the_page_current_and_leaves_one_when_it_fails(tmp_path, monkeypatch):
    titles, advance = [], TrainingLoop._advance

    def title():
        page = tmp_path / "report.html"
        return re.search("<title>(.*?)<", page.read_text())[1] if page.exists() else None

    def watched(self, requests):
        titles.append(title())
        if self.step == 3:
            raise self._diverged("the loss")
        advance(self, requests)

    monkeypatch.setattr(TrainingLoop, "_advance", watched)
    monkeypatch.setattr(report, "_PAUSE", 0)
    experiment = tiny.small_experiment(tiny.dense_autoencoder(), steps=9, validate_every=2, log_every=1)
    with pytest.raises(RuntimeError, match="not finite"):
        stand_in.train(experiment, model_dir=tmp_path)
    # A score is shown at once. Losses alone wait.
    assert titles == [None, "autoencoder, step 1", "autoencoder, step 2", "autoencoder, step 2"]
    assert title() == "autoencoder, step 3"


def test_a_long_run_makes_a_page_of_bounded_size(gan):
    lines = [{"step": 50 * n, "split": "train", "generator_loss": math.sin(n) + 2} for n in range(1, 20_001)]
    (gan / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    Image.fromarray(noise).save(gan / "noise.png")
    for step in range(1000, 1_000_001, 1000):
        os.link(gan / "noise.png", gan / "samples" / f"step-{step:08d}.png")
    (gan / "samples" / "step-00000002.png").write_bytes(b"damaged")
    report.Report(str(gan), ScoreBook(str(gan))).write()
    page = (gan / "report.html").read_text()
    sheets = re.findall(r'<img src="([^"]+)" alt="Samples at step ([\d,]+)', page)
    assert 12 <= len(sheets) <= 24
    assert sheets[-1][1] == "1,000,000"
    assert max(len(address) for address, _ in sheets) < 270_000
    assert len(page) - sum(len(address) for address, _ in sheets) < 50_000


def test_a_page_that_cannot_be_written_is_a_single_warning(gan, monkeypatch, capsys):
    def refusing(partial, path):
        raise OSError("No space left on device")

    monkeypatch.setattr(files, "publish", refusing)
    page = report.Report(str(gan), ScoreBook(str(gan)))
    page.write()
    page.write()
    assert capsys.readouterr().err.count("report.html is out of date") == 1


def drawn(*arguments):
    return TEMPLATES.get_template("chart.html").render(chart=chart(*arguments))


def test_a_chart_puts_its_points_against_its_ticks():
    figure = drawn("loss", "", {"training": [(0, 0.0), (5, math.nan), (5, 4.0), (10, 2.0)]})
    levels = {text: float(y) for y, text in re.findall(r'd="M\d+ ([\d.]+)H\d+"/><text[^>]*>([^<]+)<', figure)}
    points = [tuple(map(float, pair.split(","))) for pair in re.search('points="(.*?)"', figure)[1].split()]
    assert [y for _, y in points] == [levels["0"], levels["4"], levels["2"]]
    assert levels["4"] < levels["0"]
    assert points[1][0] == (points[0][0] + points[2][0]) / 2


@pytest.mark.parametrize("values", [[0], [7, 7], [-3, -3], [1e-40, 1e38], [-3e38, 3e38], [1, 1 + 1e-9]])
def test_any_values_stay_inside_the_chart(values):
    figure = drawn("odd", "", {"training": list(enumerate(values))})
    heights = [float(y) for y in re.findall(r'cy="(.*?)"', figure)]
    assert len(heights) == len(values)
    assert all(0 <= y <= 180 for y in heights)


@pytest.mark.parametrize(
    ("loss", "gap", "has_won"), [(0.01, 12, True), (1.1, 0.9, False), (0.01, 0.02, False), (-5, 6, False)]
)
def test_a_discriminator_that_has_won_is_told_from_a_critic_and_a_fair_game(loss, gap, has_won):
    line = {"discriminator_loss": loss, "real_score": gap / 2, "generated_score": -gap / 2}
    said = advice([{**line, "step": step} for step in range(10)], [], None)
    assert ["discriminator has won" in text for text in said] == [True] * has_won


def test_only_present_troubles_are_shown():
    def result(step, mse, *warnings):
        conditions = {"data": "d", "split": "validation", "examples": 9, "model": "m"}
        return Result(step, None, conditions, {"mse": mse}, warnings=list(warnings))

    best = Best(2, "mse", 1.0, "", 2)
    history = [result(1, 3.0, "Diversity has collapsed"), result(2, 1.0)]
    assert advice([], history[:1], None) == ["Diversity has collapsed"]
    assert advice([], [*history, result(3, 1.2)], best) == []
    aside = result(2, 1.0, "Few samples: 5", "Most are copies")
    assert advice([], [*history, aside], best) == ["Most are copies"]
    assert "--checkpoint=best" in advice([], [*history, result(3, 2.0)], best)[0]


def test_two_extractors_of_one_name_get_a_chart_each():
    def result(step, weights):
        samples = {"extractor": "run", "weights": weights, "count": 9}
        conditions = {"data": "", "split": "test", "examples": 9, "model": "", "samples": samples}
        return Result(step, None, conditions, {"frechet_distance": float(step)}, ["frechet_distance"])

    charts, _ = _charts([], [result(1, "a"), result(2, "a"), result(3, "b"), result(4, "b")], None, [])
    steps = {x.note: [[point[2] for point in line.points] for line in x.lines] for x in charts}
    assert steps == {"run, lower is better": [[1, 2]], "run no. 2, lower is better": [[3, 4]]}
