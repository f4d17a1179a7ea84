"""pyproject.toml declares what the package imports, and nothing else without a reason."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYPROJECT = (ROOT / "pyproject.toml").read_text("utf-8")
# Modules that a declared library installs, in the version that it needs.
COMES_WITH = {"cv2": "rapidocr", "pydantic_core": "pydantic", "starlette": "fastapi"}


def canonical(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_modules():
    names = set()
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - {*sys.stdlib_module_names, "labelwright"}


def test_declared_and_imported_dependencies_are_the_same():
    project, installed = tomllib.loads(PYPROJECT)["project"], packages_distributions()
    required = set(map(canonical, project["dependencies"]))
    extras = project["optional-dependencies"]
    optional = {canonical(one) for name in extras.keys() - {"test"} for one in extras[name]}
    providers = {
        module: set(map(canonical, installed.get(module, [module])))
        for module in (COMES_WITH.get(name, name) for name in imported_modules())
    }
    assert [name for name, own in providers.items() if own.isdisjoint(required | optional)] == []
    explained = set(map(canonical, re.findall(r'"(.+)",  # Not imported: \S', PYPROJECT)))
    assert required.difference(*providers.values()) == explained
