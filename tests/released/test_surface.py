"""The released names, flags, exit codes, JSON keys and recipes are all still there. More may be."""

import importlib
import operator

import pytest
from released import observe, surface
from released.comparing import breaks
from released.observe import STORED, read_json

import tpugan

NAMES, RESULTS, FLAGS, OUTCOMES, RECIPES = (
    read_json(STORED / "surface" / f"{name}.json")
    for name in ("names", "results", "flags", "outcomes", "recipes")
)
# The bridge imports only beside TPUEstimator.
EVERYWHERE = {module: names for module, names in NAMES.items() if "tfgan" not in module}
MODULES = [name if name in EVERYWHERE else pytest.param(name, marks=pytest.mark.estimator) for name in NAMES]


@pytest.mark.parametrize("name", MODULES)
def test_the_names_keep_their_signatures_settings_and_hooks(name):
    module, public = importlib.import_module(name), surface.public_classes({**EVERYWHERE, name: NAMES[name]})
    current = {
        key: released and surface.describe(getattr(module, key), released.get("members", ()), public)
        for key, released in NAMES[name].items()
        if hasattr(module, key)
    }
    assert list(breaks(NAMES[name], current, name)) == []


@pytest.mark.parametrize("name", MODULES)
def test_the_names_are_reached_by_attribute_and_by_star(name, monkeypatch):
    path = name.split(".")[1:]
    if path:
        # An earlier import has set the attribute, which a script that imports only `tpugan` would lack.
        monkeypatch.delitem(vars(tpugan), path[0], raising=False)
    starred = {}
    exec(f"from {name} import *", starred)
    for key in NAMES[name]:
        assert operator.attrgetter(".".join([*path, key]))(tpugan) is starred[key]


def test_a_model_is_the_same_class_by_either_path():
    for name in NAMES["tpugan.models"]:
        assert getattr(tpugan.models, name) is getattr(tpugan, name)


@pytest.mark.parametrize("function", RESULTS)
def test_a_result_keeps_its_members(function):
    current = surface.describe_members(surface.returned_class(function), RESULTS[function])
    assert list(breaks(RESULTS[function], current, function)) == []


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags(command):
    assert list(breaks(FLAGS[command], surface.flags(command), command)) == []


@pytest.mark.slow
def test_the_commands_keep_their_exit_codes_and_json_keys(stored_run):
    assert list(breaks(OUTCOMES["commands"], surface.outcomes(stored_run("inpainter")))) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTCOMES["signals"])
def test_a_signal_keeps_its_exit_code(name, stored_run):
    assert surface.outcome_of_signal(stored_run("inpainter"), name) == OUTCOMES["signals"][name]


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_changes_only_with_its_revision(name):
    released, current = RECIPES[name], observe.recipe(name)
    assert current["revision"] >= released["revision"]
    if current["revision"] == released["revision"]:
        assert list(breaks(released["settings"], current["settings"], name)) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_a_released_recipe_keeps_its_variables(name):
    released = RECIPES[name]
    assert observe.variables(released["settings"], released["data"]) == released["variables"]
