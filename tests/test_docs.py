import re
from pathlib import Path

import pytest
from typer.main import get_command

from orderwatch import fields
from orderwatch.cli import app
from orderwatch.monitor.config_file import load_config, sections_of_settings
from orderwatch.monitor.recipe import check_detectors

ROOT = Path(__file__).parent.parent
TEMPLATE = (ROOT / "orderwatch/monitor/config.toml").read_text()


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def commands(group, prefix):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def settings():
    sections = sections_of_settings()
    yield from (key for key in sections.pop("") if key not in sections)
    yield from (f"{name.partition('.')[0]}.{key}" for name, keys in sections.items() for key in keys)


def test_every_command_and_option_is_in_the_manual():
    found = dict(commands(get_command(app), "orderwatch"))
    options = {
        option
        for command in found.values()
        for each in command.params
        for option in each.opts
        if "--" in option
    }
    assert [name for name in (*found, *options) if f"`{name}" not in page("commands")] == []
    assert all(command.help for command in found.values())


def test_every_setting_field_and_variable_is_in_the_manual():
    source = "".join(path.read_text() for path in (ROOT / "orderwatch").rglob("*.py"))
    names = [*settings(), *re.findall(r"ORDERWATCH_[A-Z_]*[A-Z]\b", source)]
    assert [name for name in names if f"`{name}" not in page("settings")] == []
    assert [name for name in fields.MAPPABLE if f"`{name}`" not in page("orders")] == []


def test_the_checkouts_settings_are_those_that_init_writes():
    assert (ROOT / "config.toml").read_text() == TEMPLATE


def test_every_example_in_the_settings_file_is_valid():
    Path("config.toml").write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", TEMPLATE))
    config = load_config()
    check_detectors(config)
    assert config.sources
    assert "mixture" in config.detectors


def test_the_example_detector_keeps_the_contract():
    namespace = {}
    exec(re.search(r"(?s)```python\n(.*?)```", page("detectors"))[1], namespace)
    assert "Distance" in namespace


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(path):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", path.read_text())
    ):
        found = path.parent / target if target else path
        assert found.exists(), target
        if anchor:
            assert anchor in [
                h.lower().replace(" ", "-") for h in re.findall(r"(?m)^#+ (.*)", found.read_text())
            ]
