"""The manual is true as far as a program can tell: its examples run, and its commands and links exist."""

import re
from pathlib import Path

import pytest
from PIL import Image
from typer.main import get_command

from pleura.cli import app
from pleura.nets.phantom import chest_phantom
from pleura.node.synthetic import write_series
from tests.cli.versions import add_picture_version

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# At the start of a command, perhaps after variables, a path or `docker compose exec`; up to its end or its comment.
PLEURA = re.compile(r"(?:^|&&|;|\$\(|exec node) *(?:[A-Z_]+=\S+ +)*(?:\S*/bin/)?pleura +(.*?)(?= #| \| |[;&)]|$)")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text())


def command_lines(page):
    """The arguments of each `pleura ...` in the page's code."""
    blocks = [code for language, code in BLOCK.findall(page.read_text()) if language in ("", "sh")]
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    lines = "\n".join(blocks + spans).replace("\\\n", " ").splitlines()
    return [arguments for line in lines for arguments in PLEURA.findall(line)]


def unknown_words(arguments):
    """Sub-commands and options that the command doesn't have."""
    command, words = get_command(app), arguments.split()
    while hasattr(command, "commands") and words and not words[0].startswith(("-", "...")):
        if (name := words.pop(0)) not in command.commands:
            return [name]
        command = command.commands[name]
    options = {"--help", *(name for option in command.params for name in (*option.opts, *option.secondary_opts))}
    return [name for name in re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(words)) if name not in options]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or (anchor != "" and anchor not in anchors(target))


@each([page for page in PAGES if "```python" in page.read_text()])
def test_the_python_examples_run_in_their_order(page, tmp_path, monkeypatch, models_dir):
    chest, _ = chest_phantom(shape=(48, 64, 64), spacing_mm=(6, 6, 6))
    for folder, modality in {"chest-ct": "CT", "cohort/1": "CT", "cohort/2": "MR"}.items():
        write_series(chest, tmp_path / folder, Modality=modality)
    Image.new("L", (40, 50)).save(tmp_path / "chest.png")
    add_picture_version("xray-1")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {}
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback points into the page
            exec(compile(lines_before + block[2], page, "exec"), names)
    assert names, "no example was found"


@each(PAGES)
def test_the_commands_and_their_options_exist(page):
    assert {line: unknown for line in command_lines(page) if (unknown := unknown_words(line))} == {}


@each(PAGES)
def test_the_links_lead_somewhere(page):
    links = re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"]+)', prose(page))
    assert [link for link in links if is_broken(link, page)] == []


def test_a_wrong_command_option_or_link_would_be_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A title\nRun `pleura jobs\nlsit`.\n```sh\nA=1 pleura segment ct \\\n  [--output x]  # --no\n```\n"
    )
    assert [unknown_words(line) for line in command_lines(page)] == [["--output"], ["lsit"]]
    assert [is_broken(link, page) for link in ("page.md#a-title", "#other", "other.md")] == [False, True, True]
