"""The manual agrees with the code, and with itself."""

import pkgutil
import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel
from typer.main import get_command

from docs import generate
from labelwright import Project
from labelwright.cli import app
from labelwright.core.settings import Settings

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "docs/reference"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])
VERBS = get_command(app).commands

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read(page):
    return page.read_text("utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.M | re.S)


def links(page):
    """Each relative link, as its file and its anchor."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", generate.PAGES, ids=lambda page: page.name)
def test_the_generated_tables_are_up_to_date(page):
    assert read(page) == generate.regenerated(read(page)), "Run: python docs/generate.py"


def test_an_outdated_table_is_replaced_and_the_text_around_it_is_kept():
    page = "Before.\n<!-- generated: labelwright gc -->\n| `--old` |\n<!-- end -->\nAfter.\n"
    new = generate.regenerated(page)
    assert "--old" not in new
    assert re.fullmatch(r"Before\..*\| `--max-gb GB` \| .*After\.\n", new, re.S)


def test_every_verb_has_a_section():
    page = read(REFERENCE / "command-line.md")
    assert set(re.findall(r"## (\w+)\n\n<!-- generated: labelwright \1 -->", page)) == set(VERBS)


def test_every_method_of_project_is_in_the_reference():
    named = set(re.findall(r"`(\w+)`", read(REFERENCE / "python.md")))
    assert {name for name in dir(Project) if name[0] != "_"} <= named


def test_every_setting_is_documented():
    def keys(model):
        for name, field in model.model_fields.items():
            yield field.alias or name
            for inner in (field.annotation, *get_args(field.annotation)):
                if isinstance(inner, type) and issubclass(inner, BaseModel):
                    yield from keys(inner)

    code = re.findall(r"^```yaml.*?^```|`[^`\n]+`", "".join(map(read, PAGES)), re.M | re.S)
    assert set(keys(Settings)) - set(re.findall(r"\w+", " ".join(code))) == set()


@each_page
def test_links_and_their_anchors_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_every_page_is_in_an_index():
    indexes = ROOT / "docs/README.md", ROOT / "docs/benchmarks.md"
    listed = {file for index in indexes for file, _ in links(index)}
    assert set(ROOT.glob("docs/**/*.md")) - {*indexes, *listed} == set()


@each_page
def test_the_python_names_import(page):
    text = read(page)
    names = re.findall(r"`(labelwright(?:\.\w+)+)`", text)
    for module, imported in re.findall(r"^ *from (labelwright[\w.]*) import ([\w, ]+)", text, re.M):
        names += [f"{module}.{name.split()[0]}" for name in imported.split(",")]
    # Names of the settings file and of entry point groups look like modules.
    for name in set(names) - {"labelwright.yaml", "labelwright.steps", "labelwright.detectors"}:
        assert pkgutil.resolve_name(name) is not None, name


@each_page
def test_the_options_exist(page):
    for verb, rest in re.findall(
        r"(?:^labelwright |`(?:labelwright )?)(\w+) ([^`#\n]+)", read(page), re.M
    ):
        if verb in VERBS:
            commands = VERBS[verb], *getattr(VERBS[verb], "commands", {}).values()
            options = (option for command in commands for option in command.params)
            flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
            assert set(re.findall(r"--[a-z][a-z-]*", rest)) - {"--help"} <= flags, f"{verb} {rest}"


def test_the_examples_of_the_label_models_page_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", read(REFERENCE / "label-models.md"), re.M | re.S)
    names = {}
    exec("".join(blocks), names)
    assert names["model"].groups_ == [[3, 4]]


@each_page
def test_the_source_files_that_it_names_exist(page):
    files = re.findall(r"`(\w+(?:/\w+)+\.py)`", prose(page))
    roots = ROOT, ROOT / "src/labelwright", page.parent
    assert [file for file in files if not any((root / file).exists() for root in roots)] == []
