"""A bundle's README.md, which Hugging Face shows as its model card."""

import json
import os
import re
from collections.abc import Iterator, Sequence

import numpy as np

from tpugan import console, files
from tpugan.config.serialization import code_names
from tpugan.data import DataSpec, pictures
from tpugan.data.levels import to_eight_bits
from tpugan.data.spec import is_picture_shape
from tpugan.interchange.private_paths import PrivatePaths
from tpugan.interchange.source import CARD_FILE
from tpugan.run.ranking import higher_is_better
from tpugan.run.record import Origin, Record
from tpugan.run.scores import ScoreBook
from tpugan.run.trained import TrainedRun
from tpugan.serving.runner import Runner

SAMPLES_FILE = "samples.png"
_SHEET_PIXELS = 2**20
_MOST_NAMES = 50
_CALLS = {
    "sample": "samples = model.generate(16)",
    "reconstruct": "outputs = model.reconstruct(examples)",
    "translate": "outputs = model.translate(examples)",
    "encode": "codes = model.encode(examples)",
    "detect": "scores = model.detect(examples)",
}


def write_card(folder: str, run: TrainedRun, record: Record, runner: Runner, paths: PrivatePaths) -> None:
    """`record` is the bundle's own."""
    has_code = any(code_names(record.experiment))
    use = ["```python", "import tpugan", ""]
    use.append(f'model = tpugan.load("hf://OWNER/NAME"{", trust_code=True" * has_code})  # Or this folder.')
    calls = [call for name, call in _CALLS.items() if name in runner.signatures]
    if any("examples" in call for call in calls):
        use.append("examples = ...  # A batch of your own.")
    use += [*calls, "```"]
    if has_code:
        use += ["", "Opening this model runs its author's code. Read that before you pass `trust_code`."]
    sections = {
        "Use": use,
        "Samples": _samples(folder, runner),
        "Data": list(_data(run, paths)),
        "Scores": list(_scores(run, runner.step, paths)) or ["This checkpoint has not been scored."],
        "Origin": list(_origin(record.origin)),
    }
    lines = ["---", *_metadata(record.origin), "---", "", f"# {_literal(record.name)}", ""]
    lines.append(f"A tpugan {_literal(runner.model_name)} at step {runner.step:,}.")
    for title, body in sections.items():
        lines += ["", f"## {title}", "", *body] if body else []
    files.write_bytes(os.path.join(folder, CARD_FILE), "\n".join([*lines, ""]).encode())


def _literal(text: object) -> str:
    """A code span, in which Markdown shows any text as it is."""
    shown = console.one_line(str(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence} {shown} {fence}" if "`" in shown or not shown else f"`{shown}`"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(_literal, names[:_MOST_NAMES])) + more


def _metadata(origin: Origin | None) -> Iterator[str]:
    """JSON is YAML too."""
    yield "library_name: tpugan"
    if origin and origin["source"].startswith("hf://"):
        yield f"base_model: {json.dumps(origin['source'].removeprefix('hf://'))}"
    if origin and re.fullmatch(r"[a-z0-9.-]+", origin["license"] or ""):
        # The hub refuses a `license` that is not on its own list, and takes any such `license_name`.
        yield from ("license: other", f"license_name: {json.dumps(origin['license'])}")


def _samples(folder: str, runner: Runner) -> list[str]:
    """Only those from noise. Training's sheets show real examples, and so would a reconstruction."""
    if "sample" not in runner.signatures:
        return []
    shape, field = runner.signatures["sample"].outputs["output"].shape[1:], runner.setup.data.field("image")
    if not (field.holds_pixels and is_picture_shape(shape)):
        return []
    side = int(np.clip(np.sqrt(_SHEET_PIXELS / (shape[0] * shape[1])), 2, 8))
    samples = to_eight_bits(
        np.nan_to_num(runner.generate(np.arange(side**2), None, None)), field.served_range
    )
    files.write_bytes(os.path.join(folder, SAMPLES_FILE), pictures.encode_png(pictures.sheet(samples)))
    return [
        f"![Samples]({SAMPLES_FILE})",
        "",
        f"These are `model.generate({side**2})`, with none picked out.",
    ]


def _data(run: TrainedRun, paths: PrivatePaths) -> Iterator[str]:
    spec: DataSpec = run.setup.data
    if not run.record.lacks_data:
        yield f"- Source: {_literal(paths.settings(run.record.experiment['data']['source']))}"
    if columns := spec.field("image").columns:
        yield f"- Columns: {_listed(columns)}"
    else:
        yield f"- Shape of an example: {' x '.join(map(str, spec.image_shape))}"
    if spec.class_names:
        yield f"- Classes: {_listed(spec.class_names)}"


def _scores(run: TrainedRun, step: int, paths: PrivatePaths) -> Iterator[str]:
    """Those of this very checkpoint, under what they were measured on."""
    book = ScoreBook(run.folder)
    groups: dict[tuple[str, str], dict[str, float]] = {}
    results = [x for x in book.results([step]) if x.checkpoint == book.checkpoint_hash(step)]
    for result in results:
        other = "" if result.conditions["data"] == run.record.data_fingerprint else ", from other data"
        for name in (x for x in result.metrics if x in result.sample_metrics or _is_score(x)):
            basis = paths.text(result.describe(name)) + other
            groups.setdefault((basis, result.basis(name)), {})[name] = result.metrics[name]
    for (basis, _), scores in groups.items():
        yield f"- On {_literal(basis)}:"
        yield from (f"  - {_literal(name)}: {value:.5g}" for name, value in scores.items())


def _is_score(name: str) -> bool:
    return higher_is_better(name) is not None and not name.endswith("_loss")


def _origin(origin: Origin | None) -> Iterator[str]:
    if not origin:
        yield "It was not made from an imported model, and states no licence."
        return
    yield from ("It was made from published weights, whose licence may bind it too.", "")
    facts = {"Source": origin["source"], "File": origin["file"], "Revision": origin["revision"]}
    facts |= {"SHA-256": origin["sha256"]}
    yield from (f"- {name}: {_literal(value)}" for name, value in facts.items() if value)
    yield f"- Licence: {_literal(origin['license']) if origin['license'] else 'none was found in the source'}"
