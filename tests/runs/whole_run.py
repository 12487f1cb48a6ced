"""A model directory's content, without its times."""

import json

import stand_in
import tiny

from tpugan.run.scores import ScoreBook

_TIMED = ("report.html", ".training.lock", "metrics.jsonl")

# Nothing divides anything else, and the best checkpoint is an early one.
experiment = tiny.small_experiment(
    stand_in.Drawing(),
    best_by="min:idle_loss",
    validation_scores=False,
    steps=25,
    log_every=5,
    validate_every=3,
    checkpoint_every=2,
    keep_checkpoints=1,
)


def content(folder):
    found = {"rows": tiny.rows(folder), "best": ScoreBook(str(folder)).best()}
    for path in folder.rglob("*"):
        if path.name.startswith("ranking-"):
            found[path.name] = {**json.loads(path.read_text()), "time": None}
        elif path.is_file() and path.name not in _TIMED and not path.name.startswith("events."):
            found[str(path.relative_to(folder))] = path.read_bytes()
    return found


def assert_same_run(expected, found):
    expected, found = content(expected), content(found)
    assert found.keys() == expected.keys()
    for name in expected:
        assert found[name] == expected[name], name
