"""The manual's examples run, and its commands, configs and links exist."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import click
import pytest
from factories import cli

import sedkit
from sedkit.cli import main
from sedkit.config import load_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["sedkit"]]


@pytest.fixture
def desk(toy, tmp_path, monkeypatch):
    """A folder with the files that the examples name."""
    for name, source in (("audio", "audio"), ("new", "unlabelled"), ("test", "val_audio")):
        shutil.copytree(toy[source], tmp_path / name)
    shutil.copy(toy["labels"], tmp_path / "labels.tsv")
    shutil.copy(toy["val_labels"], tmp_path / "test.tsv")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_readmes_commands_run(desk):
    examples = [words for block in blocks(PAGES[0], "sh") for words in commands(block)]
    for words in examples:
        result = cli(*words, *["--max-steps", 2] * (words[0] == "train"))
        assert result.exit_code == 0, result.stderr
    assert (desk / "events.tsv").exists() and (desk / "report.html").exists()


def test_the_readmes_python_runs(desk, capsys):
    (example,) = blocks(PAGES[0], "python")
    exec(example.replace('max_time="10m"', "max_steps=2"), {})
    assert all(0 <= float(figure) <= 1 for figure in capsys.readouterr().out.split())
    assert sedkit.load(desk / "runs/mine/model").classes


def test_the_examples_of_own_parts_train(desk, monkeypatch):
    page = ROOT / "docs/extending.md"
    (desk / "mine.py").write_text("\n".join(blocks(page, "python")))
    monkeypatch.syspath_prepend(desk)
    (words,) = commands(blocks(page, "sh")[0])
    try:
        assert cli(*words, "--max-steps", 2, "method.type=mine:Sparse").exit_code == 0
    finally:
        sys.modules.pop("mine", None)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_names_exists(page):
    for words in (words for block in blocks(page, "sh") for words in commands(block)):
        command = main.commands[words[0]]
        context = click.Context(command, **main.context_settings)
        options = command.make_parser(context).parse_args(words[1:])[0]
        if "config" in options and "." not in options["config"]:
            load_config(options["config"])
    for block in blocks(page, "python"):
        compile(block, page.name, "exec")
        for name in re.findall(r"\bsedkit\.(\w+)\(", block):
            assert name in sedkit.__all__
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_command_reference_is_current():
    script = runpy.run_path(ROOT / "docs/commands.py")
    assert script["PAGE"].read_text("utf-8") == script["reference"](), "Run `make docs`."
