"""The README and the pages under docs/ say what the product does."""

import re
import shlex
import shutil
from argparse import _SubParsersAction
from pathlib import Path

import pytest

import cardiotwin
from cardiotwin.cli import build_parser, main

ROOT = Path(__file__).resolve().parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", ROOT / "meshes/README.md"]
COMMANDS = next(action for action in build_parser()._actions if isinstance(action, _SubParsersAction)).choices
OPTIONS = {name: set(parser._option_string_actions) - {"-h"} for name, parser in COMMANDS.items()}
QUICK_COMMANDS = {"init", "check", "personalize", "forecast", "plan", "export"}  # the others are only parsed
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z\d-]*")
PLACEHOLDER = re.compile(r"\[|\b[A-Z]{3,}\b")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def text_of(page):
    return page.read_text("utf-8")


def prose_of(page):
    return FENCE.sub("", text_of(page))


def lines_of(block):
    return block.replace("\\\n", " ").replace("python start.py", "cardiotwin").splitlines()


def examples_of(page):
    """In order: Python blocks as text, and cardiotwin's command lines as lists of arguments."""
    for language, block in FENCE.findall(text_of(page)):
        if language == "python":
            yield block
            continue
        for line in lines_of(block):
            if re.match(r"cardiotwin (?!test|setup)", line) and not PLACEHOLDER.search(line.partition("#")[0]):
                yield shlex.split(line, comments=True)[1:]


@pytest.fixture(scope="module")
def readers_files(example, tmp_path_factory):
    """What the examples assume that the reader has."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(example, folder / "meshes/example")
    shutil.copytree(example, folder, dirs_exist_ok=True)
    shutil.copy(example / "sites.csv", folder / "veins.csv")
    shutil.copy(example / "patient/recordings/beat1.csv", folder / "ectopic.csv")
    cardiotwin.save_twin(cardiotwin.personalize(example / "patient"), folder / "twin")
    return folder


@each([page for page in MANUAL if any(examples_of(page)) and page.name != "tutorial.md"])  # which has its own test
def test_the_examples_run(page, readers_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "reader"))
    names = {}
    for example in examples_of(page):
        if isinstance(example, str):
            exec(example, names)
        elif example[0] in QUICK_COMMANDS:
            assert main(example) == 0, example
        else:
            build_parser().parse_args(example)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"\s]+)', prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def test_the_readme_links_to_every_page():
    assert not [page.name for page in MANUAL[1:] if f"](docs/{page.name}" not in text_of(MANUAL[0])]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_documented(command):
    about_it = [text for text in map(text_of, MANUAL) if re.search(rf"cardiotwin {command}\b", text)]
    undocumented = OPTIONS[command] - {"--help"} - set(OPTION.findall("\n".join(about_it)))
    assert about_it and not undocumented


def options_of_script(path):
    return set(OPTION.findall(text_of(ROOT / path)))


@each([*MANUAL, ROOT / "CONTRIBUTING.md"])
def test_every_documented_option_exists(page):
    """An option on its own may be that of any command, or of a script that the page names."""
    script = re.compile(r"(?:apps|benchmarks)/[\w/]+\.py")
    on_this_page = set().union(*OPTIONS.values(), *map(options_of_script, script.findall(text_of(page))))
    snippets = [line for _, block in FENCE.findall(text_of(page)) for line in lines_of(block)]
    snippets += re.findall(r"`([^`]+)`", prose_of(page))
    unknown = []
    for snippet in snippets:
        first, *_ = snippet.removeprefix("cardiotwin ").split() or [""]
        if scripts := script.findall(snippet):
            known = options_of_script(scripts[0])
        elif first in OPTIONS or first.startswith("--"):
            known = OPTIONS.get(first, on_this_page)
        else:
            continue
        unknown += [(option, snippet) for option in OPTION.findall(snippet) if option not in known]
    assert not unknown


def test_every_public_name_is_documented():
    text = text_of(ROOT / "docs/python.md")
    assert not [name for name in cardiotwin.__all__ if not re.search(rf"(`|cardiotwin\.){name}\b", text)]
