"""Made the snapshots in `format1/surface/`. README.md says how, and why it is not run again."""

import dataclasses
import importlib
import inspect
import json
import os
import re
import tempfile
from pathlib import Path

from released import observe, surface
from released.observe import STORED

import tpugan
from tpugan.data import describe

DOCS = Path(tpugan.__file__).parent.parent / "docs"
# A member is public if the manual has its name in code, or if it is one of these.
UNDOCUMENTED = {
    *("__call__", "validate", "replace", "settings", "passed", "posterior", "reconstruction_loss"),
    *("from_verdicts", "gradient_at", "make_state", "constrain", "generator_needs_real", "threshold"),
    *("slot_names", "update", "from_pixels", "to_unit_range"),
}
# The manual has these words in another sense.
INTERNAL = {
    *("widths", "channels", "call", "build", "open", "level", "identity", "names", "shards", "rate"),
    *("conditional", "latent_size"),
}


def write(name, content):
    """One line for each entry of each section, so that a line names what it pins."""

    def section(entries):
        return ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())

    sections = ",\n".join(f" {json.dumps(key)}: {{\n{section(value)}\n }}" for key, value in content.items())
    (STORED / "surface" / f"{name}.json").write_text(f"{{\n{sections}\n}}\n")


def public_names():
    names = {"tpugan.models": list(tpugan.models.__all__)}
    table = re.findall(r"^\| `(tpugan[\w.]*)` \| (.*?) \|", (DOCS / "reference.md").read_text(), re.MULTILINE)
    for module, row in table:
        names.setdefault(module, []).extend(re.findall(r"`(\w+)`", row))
    return names


def documented_words():
    manual = "\n".join(page.read_text() for page in DOCS.glob("*.md"))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    return (set(re.findall(r"\b[a-z]\w*", code)) - INTERNAL) | UNDOCUMENTED


def public_members(kind, words):
    own = {name for base in kind.__mro__ if base.__module__.startswith("tpugan.") for name in vars(base)}
    fields = (
        {field.name for field in dataclasses.fields(kind) if field.repr}
        if dataclasses.is_dataclass(kind)
        else set()
    )
    # The constructor's parameters already pin the settings.
    is_settings = hasattr(kind, "validate")
    return sorted((own & words) - fields if is_settings else (own & words) | fields)


def make_api():
    names, words = public_names(), documented_words()
    public = surface.public_classes(names)
    api = {}
    for module in names:
        api[module] = {}
        for name in names[module]:
            thing = getattr(importlib.import_module(module), name)
            if module == "tpugan.models" or name == "SummaryType":
                api[module][name] = {}  # The same classes as `tpugan`'s, and TF-GAN's own.
                continue
            members = public_members(thing, words) if inspect.isclass(thing) else ()
            api[module][name] = surface.describe(thing, members, public)
    write("names", api)
    results = {function: surface.returned_class(function) for function in surface.RETURNING}
    write(
        "results",
        {name: surface.describe_members(x, public_members(x, words)) for name, x in results.items()},
    )


def make_commands(folder):
    write("flags", {command: surface.flags(command) for command in surface.COMMANDS})
    os.environ["TPUGAN_HOME"] = str(folder / "home")
    observe.copy_home(folder / "home")
    run = observe.Run("inpainter", folder, folder / "home")
    signals = {name: surface.outcome_of_signal(run, name) for name in ("SIGHUP", "SIGINT", "SIGTERM")}
    write("outcomes", {"commands": surface.outcomes(run), "signals": signals})


def make_recipes():
    recipes = {}
    for name in json.loads(surface.call("tpugan-train", "--list", "--json")[1])["experiments"]:
        experiment = importlib.import_module(f"tpugan.experiments.{name}").experiment
        spec = describe(experiment.data)
        fields, channels = observe.plain(spec.fields), spec.image_shape[-1]
        if "target" in experiment.model.shown and "target" not in spec.names:
            fields.append({**fields[0], "name": "target"})
        data = {
            "fields": fields,
            "classes": spec.class_count,
            "mean": [0.5] * channels,
            "deviation": [0.25] * channels,
        }
        recipe = observe.recipe(name)
        recipes[name] = {**recipe, "data": data, "variables": observe.variables(recipe["settings"], data)}
    write("recipes", recipes)


def main():
    (STORED / "surface").mkdir()
    make_api()
    with tempfile.TemporaryDirectory() as scratch:
        make_commands(Path(scratch))
    make_recipes()


if __name__ == "__main__":
    main()
