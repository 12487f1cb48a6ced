"""Built-in experiments: one short file a recipe, each defining `experiment`."""

import ast
import importlib.resources


def list_experiments() -> dict[str, str]:
    """Each one's name and the first line of its description. None is imported, so TensorFlow is not either."""
    recipes = sorted(importlib.resources.files(__name__).iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".py"): (ast.get_docstring(ast.parse(file.read_bytes())) or "").split("\n")[0]
        for file in recipes
        if file.name.endswith(".py") and not file.name.startswith("_")
    }
