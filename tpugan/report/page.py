"""The page's HTML. Every text that comes from the run is escaped, and none of it enters the script."""

import base64
import collections
import functools
import hashlib
import importlib.resources
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from tpugan.config.serialization import CODE, TYPE
from tpugan.report.advice import advice
from tpugan.report.charts import chart, number
from tpugan.run.code_names import plain_name
from tpugan.run.ranking import higher_is_better
from tpugan.run.record import Record
from tpugan.run.scores import Best, Result

Line = Mapping[str, Any]

_SPEED = "seconds_per_step"
_MAX_CHARTS = 24
_MAX_ROWS = 200
_MAX_CLASS_NAMES = 40
_MAX_TEXT = 300


def render(
    record: Record,
    lines: Sequence[Line],
    results: Sequence[Result],
    best: Best | None,
    sheets: Mapping[int, str],
) -> str:
    """`lines` are the training lines of `metrics.jsonl`, and `sheets` are `data:` addresses by step."""
    step = max([0, *(line["step"] for line in lines[-1:]), *(result.step for result in results[-1:])])
    script = _asset("report.js")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    )
    warnings = "".join(f"<li>{escape(text)}</li>" for text in advice(lines, results, best))
    scores, training = _charts(lines, results, best)
    model = plain_name(record.experiment["model"][TYPE])
    body = [
        f"<header><h1>{_text(record.name)}</h1><p>{_text(model)} on {_text(record.experiment['data']['source'])}",
        f" &middot; written {time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime())}</p></header>",
        f'<div class="tiles">{"".join(_tiles(record, step, lines, best))}</div>',
        f'<ul id="warnings">{warnings}</ul>' * bool(warnings),
        f'<div class="overview">{_slider(sheets, best)}{_latest(results)}</div>',
        _section("Scores", scores),
        _per_class(results),
        _section("Training", training),
        f'<h2>Experiment</h2><div class="card" id="experiment">{_experiment(record)}</div>',
    ]
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_text(record.name)}, step {step:,}</title><style>{_asset('report.css')}</style></head>\n"
        f"<body><main>{''.join(body)}</main><script>{script}</script></body></html>\n"
    )


@functools.cache
def _asset(name: str) -> str:
    return importlib.resources.files("tpugan.report").joinpath(name).read_text(encoding="utf-8")


def _text(value: Any) -> str:
    text = str(value)
    return escape(text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}...")


def _section(title: str, figures: Sequence[str]) -> str:
    shown = [figure for figure in figures if figure]
    more = f"<p>{len(shown) - _MAX_CHARTS} more curves are in metrics.jsonl and scores/.</p>"
    charts = f'<h2>{title}</h2><div class="charts">{"".join(shown[:_MAX_CHARTS])}</div>'
    return charts * bool(shown) + more * (len(shown) > _MAX_CHARTS)


def _tiles(record: Record, step: int, lines: Sequence[Line], best: Best | None) -> Iterator[str]:
    def tile(label: str, value: str, detail: str) -> str:
        return (
            f'<div class="card"><small>{label}</small><strong>{value}</strong><small>{detail}</small></div>'
        )

    total = max(record.total_steps, step)
    yield tile(
        "Step", f"{step:,} <span>of {total:,}</span>", f'<progress value="{step}" max="{total}"></progress>'
    )
    if seconds := next((line[_SPEED] for line in reversed(lines) if line.get(_SPEED)), None):
        left = seconds * (total - step) / 60
        ahead = f"; {left / 60:.1f} h to go" if left > 120 else f"; {left:.0f} min to go" * (left >= 1)
        detail = f"{1000 * seconds:,.1f} ms a step at batch {_text(record.experiment['batch_size'])}{ahead}"
        yield tile("Speed", f"{1 / seconds:.3g} <span>steps a second</span>", detail)
    if best:
        detail = f"{_text(best.metric)} {number(best.value)}, on {_text(best.measured_on)}"
        yield tile("Best checkpoint", f'<span>step</span> <b id="best">{best.step:,}</b>', detail)


def _slider(sheets: Mapping[int, str], best: Best | None) -> str:
    if not sheets:
        return ""
    last = max(sheets)
    names = {step: f"step {step:,}{' (best)' * bool(best and best.step == step)}" for step in sheets}
    images = "".join(
        f'<img src="{address}" alt="Samples at {names[step]}" data-name="{names[step]}"{" hidden" * (step != last)}>'
        for step, address in sheets.items()
    )
    top = len(sheets) - 1
    return (
        f'<figure class="card" id="sheets"><figcaption><b>Samples</b> <output>{names[last]}</output></figcaption>'
        f'{images}<input type="range" min="0" max="{top}" value="{top}" aria-label="Step"{" hidden" * (not top)}>'
        "</figure>"
    )


def _latest(results: Sequence[Result]) -> str:
    """The newest step's fullest result."""
    if not results:
        return ""
    result = max(results, key=lambda result: (result.step, len(result.metrics)))
    names = sorted(result.metrics, key=lambda name: name not in result.sample_metrics)
    rows = [(name, number(result.metrics[name]), _direction(name)) for name in names[:_MAX_CHARTS]]
    basis = _text(result.describe(names[0])) if names else ""
    return (
        f'<figure class="card" id="latest"><figcaption><b>Scores at step {result.step:,}</b><br>'
        f"<small>{basis}</small></figcaption>{_table(rows)}</figure>"
    )


def _direction(metric: str) -> str:
    if metric in ("density", "diversity"):
        return "near 1 is best"
    if metric.endswith("_loss"):  # Losses that compete have no better side.
        return ""
    return {True: "higher is better", False: "lower is better", None: ""}[higher_is_better(metric)]


def _charts(
    lines: Sequence[Line], results: Sequence[Result], best: Best | None
) -> tuple[list[str], list[str]]:
    """Charts of the scores, and of what training logs. Unlike scores never share a line."""
    curves: dict[tuple[str, str], dict[str, dict[int, float]]] = collections.defaultdict(dict)
    labels = {"": "training"}
    for line in lines:
        for name, value in line.items():
            if name not in ("step", "split") and isinstance(value, int | float):
                curves[name, ""].setdefault("", {})[line["step"]] = value
    logged = set(curves)
    for result in results:
        bases: dict[bool, str] = {}
        for name, value in result.metrics.items():
            is_sample = name in result.sample_metrics
            if is_sample not in bases:
                bases[is_sample] = basis = result.basis(name)
                labels[basis] = result.describe(name)
            extractor = result.conditions["samples"]["extractor"] if is_sample else ""
            curves[name, extractor].setdefault(bases[is_sample], {})[result.step] = value

    def draw(name: str, extractor: str) -> str:
        series: dict[str, list[tuple[int, float]]] = {}
        for basis, points in curves[name, extractor].items():
            label = labels[basis].removesuffix(f", {extractor} features")
            while label in series:  # The same counts, but other data, weights or code.
                label += "'"
            series[label] = sorted(points.items())
        note = ", ".join(filter(None, [extractor, _direction(name)]))
        return chart(name, note, series, best.step if best and best.metric == name else None)

    # One number is no curve, and the table shows it.
    scores = [
        key
        for key, series in curves.items()
        if key not in logged and key[0] != "kid_std" and sum(map(len, series.values())) > 1
    ]
    scores.sort(key=lambda key: not (best and best.metric == key[0]))
    training = sorted(logged, key=lambda key: (not key[0].endswith("_loss"), key[0] == _SPEED, key))
    return [draw(*key) for key in scores], [draw(*key) for key in training]


def _per_class(results: Sequence[Result]) -> str:
    result = next((result for result in reversed(results) if result.per_class), None)
    if result is None:
        return ""
    names = list(dict.fromkeys(name for scores in result.per_class.values() for name in scores))
    rows = [
        (label, *(number(scores[name]) if name in scores else "" for name in names))
        for label, scores in result.per_class.items()
    ]
    table = _table(rows, ["class", *names])
    return f'<h2>By class, at step {result.step:,}</h2><div class="card" id="classes">{table}</div>'


def _table(rows: Sequence[Sequence[str]], headings: Iterable[str] = ()) -> str:
    head = "".join(f"<th>{_text(heading)}</th>" for heading in headings)
    body = [f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows[:_MAX_ROWS]]
    more = f"<p>And {len(rows) - _MAX_ROWS:,} more.</p>" * (len(rows) > _MAX_ROWS)
    return f"<table>{f'<tr>{head}</tr>' * bool(head)}{''.join(body)}</table>{more}"


def _experiment(record: Record) -> str:
    spec, settings = record.spec, dict(record.experiment)
    facts = [(field.name, " x ".join(map(str, field.shape))) for field in spec.fields if field.shape]
    facts += [("classes", name) for name in spec.class_names[:_MAX_CLASS_NAMES]]
    if spec.class_count > _MAX_CLASS_NAMES:
        facts.append(("classes", f"and {spec.class_count - _MAX_CLASS_NAMES:,} more"))
    facts = [(key * (index == 0 or facts[index - 1][0] != key), x) for index, (key, x) in enumerate(facts)]
    model = list(_settings(settings.pop("model"), "model"))
    return f"<div>{_table(model)}</div><div>{_table([*_settings(settings, ''), *facts])}</div>"


def _settings(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each setting by the name that `--set` takes."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield path, str(value)
        return
    if path and (TYPE in value or CODE in value):
        yield path, plain_name(value.get(TYPE) or value[CODE])
    for key, item in value.items():
        if key not in (TYPE, CODE):
            yield from _settings(item, f"{path}.{key}".lstrip("."))
