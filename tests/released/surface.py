"""Describes the public names and the commands as JSON, leaving out annotations and defining modules."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import inspect
import io
import json
import signal
import typing

from released.observe import plain

import tpugan

COMMANDS = ("tpugan-train", "tpugan-eval", "tpugan-sample", "tpugan-export", "tpugan-data", "tpugan-check")
# The functions whose results have members of their own.
RETURNING = ("train", "evaluate", "sample", "export", "check", "load", "prepare_data")
# Users are given these, and never make one.
_ONLY_RETURNED = ("Prepared", "Scores")


def parameters(function):
    described = []
    for parameter in inspect.signature(function).parameters.values():
        described.append({"name": parameter.name, "kind": parameter.kind.name.lower()})
        if parameter.default is not parameter.empty:
            described[-1]["default"] = plain(parameter.default)
    return described


def describe(thing, members, public):
    """A function, or a class with those of `members` that it has. `public` holds its possible bases by name."""
    if not inspect.isclass(thing):
        return {"parameters": parameters(thing)}
    bases = {name: True for name, base in public.items() if base is not thing and issubclass(thing, base)}
    described = {"is_a": bases, "members": describe_members(thing, members)}
    if hasattr(thing, "_fields"):
        described["parameters"] = parameters(thing)
    elif inspect.isfunction(thing.__init__) and _is_ours(thing.__init__, thing):
        described["parameters"] = parameters(thing.__init__)[1:]
    return described


def _is_ours(constructor, kind):
    """Keras's own constructors differ by version."""
    is_ours = dataclasses.is_dataclass(kind) or constructor.__module__.startswith("tpugan")
    return is_ours and kind.__name__ not in _ONLY_RETURNED


def describe_members(kind, names):
    fields = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else ()
    described = {}
    for name in names:
        if name in fields:
            described[name] = {}
        elif any(name in vars(base) for base in kind.__mro__):
            described[name] = _member(kind, name)
    return described


def _member(kind, name):
    member = getattr(kind, name)
    if inspect.isroutine(member):
        return {"parameters": parameters(member)}
    if inspect.isdatadescriptor(member):
        if not issubclass(kind, tpugan.Model):
            return {}
        # A model can be made with its defaults, so its properties have values to pin.
        member = getattr(kind(), name)
    # More settings may become adjustable.
    return {"value": dict.fromkeys(member, True) if name == "adjustable" else plain(member)}


def public_classes(names):
    """`names` lists the names of each module."""
    found = {
        name: getattr(importlib.import_module(module), name, None)
        for module in names
        for name in names[module]
    }
    builtins = {kind.__name__: kind for kind in (Exception, ValueError, RuntimeError, tuple)}
    return {**builtins, **{name: kind for name, kind in found.items() if inspect.isclass(kind)}}


def returned_class(function):
    return typing.get_type_hints(getattr(tpugan, function))["return"]


@functools.cache
def _entry_point(command):
    return importlib.metadata.entry_points(group="console_scripts")[command]


def call(command, *arguments):
    """A command's exit code and standard output, from this process."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        return _entry_point(command).load()(list(map(str, arguments))), output.getvalue()


def flags(command):
    call(command, "--help")  # The flags that all commands share are defined on the first call.
    values = importlib.import_module(_entry_point(command).module).command.flags
    return {
        name: {
            "type": values[name].flag_type(),
            "default": values[name].default,
            "choices": dict.fromkeys(getattr(values[name].parser, "enum_values", ()), True),
        }
        for name in values
    }


def _keys(value):
    """The shape of a JSON value: its keys and types, with a list standing for its first item."""
    if isinstance(value, dict):
        return {key: _keys(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_keys(item) for item in value[:1]]
    return "number" if type(value) in (int, float) else type(value).__name__


def outcomes(run):
    """The exit code and JSON of each command, given a copy of the stored run `inpainter`."""
    model_dir, folder = f"--model_dir={run.model_dir}", run.folder
    experiment = f"--experiment={run.model_dir}/experiment_code.py"
    fresh = ("tpugan-train", experiment, "--engine=distribute", "--steps=2")
    lines = {
        "list": ("tpugan-train", "--list"),
        "train": (*fresh, f"--model_dir={folder}/warm", f"--warm_start={run.model_dir}"),
        "out_of_time": (*fresh, f"--model_dir={folder}/timed", "--steps=1000", "--minutes=1e-9"),
        "diverging": (*fresh, f"--model_dir={folder}/diverged", "--set=model.optimizer.learning_rate=1e300"),
        "eval": ("tpugan-eval", model_dir, "--engine=distribute", "--checkpoint=all"),
        "compare": ("tpugan-eval", f"--real={run.cache}", f"--generated={run.cache}", "--metrics=diversity"),
        "sample": ("tpugan-sample", model_dir, f"--out={folder}/samples", "--count=1"),
        "export": ("tpugan-export", model_dir, f"--out={folder}/exported"),
        "data": ("tpugan-data", "--data=toy_faces:60", "--size=8x8", "--label=smiling"),
        "check_with_a_problem": ("tpugan-check", experiment, "--batch_size=7"),
        **{f"unknown_flag_of_{command}": (command, "--no_such_flag") for command in COMMANDS},
        "no_run": ("tpugan-eval", f"--model_dir={folder}/absent"),
    }
    found = {}
    for name, line in lines.items():
        exit_code, output = call(*line, "--json")
        found[name] = {"exit_code": exit_code, "json": _keys(json.loads(output)) if output else None}
    return found


def outcome_of_signal(run, name):
    """Training's exit code and `stopped_by`, when the signal arrives during its first validation."""
    file = run.folder / f"{name}.py"
    file.write_text(
        (run.model_dir / "experiment_code.py").read_text()
        + f"\nimport signal\ninterrupt = lambda tensors: signal.raise_signal(signal.{name}) or {{}}\n"
        + "experiment = experiment.replace(metric_fn=interrupt, validate_every=1, steps=5)\n"
    )
    # Should training not catch the signal, it must not end this process.
    before = signal.signal(signal.Signals[name], lambda *_: None)
    try:
        line = (f"--experiment={file}", f"--model_dir={run.folder / name}", "--engine=distribute", "--json")
        exit_code, output = call("tpugan-train", *line)
    finally:
        signal.signal(signal.Signals[name], before)
    return {"exit_code": exit_code, "stopped_by": json.loads(output)["stopped_by"]}
