"""Names, in a run's JSON, for the classes and functions that are not tpugan's own.

- `file:Class`: defined in the experiment file that is copied beside the JSON, or in the copy of a script's code.
- `setting:model.generator`: what that file's `experiment` holds there, such as a lambda.
- `class:model:Class`: the class of what it holds there, when that comes from a module beside the file.
- `import:module:Class`: imported.
- `memory:Class:token`: could not be copied, and is known only to the process that trained it.
"""

import functools
import importlib
import sys
import uuid
from typing import Any

from tpugan.config.serialization import walk
from tpugan.errors import UserError
from tpugan.experiment import ExperimentFile
from tpugan.run.migrations import moved_setting
from tpugan.run.script_code import ScriptFile

_in_memory: dict[str, Any] = {}


def name_code(code: Any, file: ExperimentFile | None) -> str:
    if isinstance(file, ScriptFile) and id(code) in file.names:
        return f"file:{file.names[id(code)]}"
    module, name = getattr(code, "__module__", None), getattr(code, "__qualname__", type(code).__name__)
    home = file.module if file and module == file.module.__name__ else sys.modules.get(module or "")
    is_attribute = home is not None and _attribute(home, name) is code
    if file and is_attribute and home is file.module:
        return f"file:{name}"
    # One of the user's modules can be imported only by the experiment's own code.
    for path, value in walk(file.experiment) if file else ():
        if value is code or type(value) is code:
            return f"setting:{path}" if value is code else f"class:{path}:{name}"
    if is_attribute and module != "__main__":
        return f"import:{module}:{name}"
    key = next((k for k, value in _in_memory.items() if value is code), f"memory:{name}:{uuid.uuid4().hex}")
    _in_memory[key] = code
    return key


def find_code(name: str, file: ExperimentFile | None) -> Any:
    kind, first, *rest = [*name.split(":"), "", ""]
    if kind == "memory":
        if name not in _in_memory:
            raise UserError(
                f"This run uses {first}, which could not be stored with it. Put it in an "
                "experiment file, and run tpugan-train once with that file and this --model_dir."
            )
        return _in_memory[name]
    found = None
    if kind == "import":
        try:
            found = _attribute(importlib.import_module(first), rest[0])
        except (ImportError, ValueError, TypeError) as error:
            raise UserError(f"This run needs the module {first}, which does not import: {error}.") from error
    elif file and kind == "file":
        found = _attribute(file.module, first)
    elif file:
        settings = dict(walk(file.experiment))
        found = settings[first] if first in settings else moved_setting(settings, first)
        found = type(found) if kind == "class" and found is not None else found
    if found is None:
        raise UserError(f"This run's experiment names {name!r}, which its code no longer defines.")
    return found


def needs_file(name: str) -> bool:
    return name.startswith(("file:", "setting:", "class:"))


def plain_name(name: str) -> str:
    """A name without where it was found, which may change when a run resumes."""
    kind, *parts = name.split(":")
    return (kind if not parts else parts[0] if kind == "memory" else parts[-1]).rpartition(".")[2]


def _attribute(module: Any, dotted: str) -> Any:
    return functools.reduce(lambda holder, name: getattr(holder, name, None), dotted.split("."), module)
