"""Read and write `config.toml`, and say what is wrong with it."""

import json
import tomllib
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from orderwatch.errors import ConfigError, suggestion
from orderwatch.monitor.config import Config, FileSource, PolledSource, Rule, Source, checked_zone

DEFAULT_PATH = Path("config.toml")


def load_config(path: Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """Read a settings file, or `config.toml` if there is one, and apply `KEY=VALUE` overrides."""
    raw = _read(path or DEFAULT_PATH) if path or DEFAULT_PATH.exists() else {}
    for override in overrides:
        _apply(raw, override)
    try:
        config = Config.model_validate(raw)
    except ValidationError as error:
        raise ConfigError("\n".join(_complaints(error))) from None
    folder = (path or DEFAULT_PATH).parent
    sources: list[Source] = [
        each.model_copy(update={"path": folder / each.path.expanduser()}) for each in config.file_sources
    ]
    sources += config.polled_sources
    paths = {name: getattr(config, name) for name in ("database", "backups")}
    placed = {name: folder / path.expanduser() for name, path in paths.items() if isinstance(path, Path)}
    return config.model_copy(update=placed | {"sources": sources})


def write_config(path: Path, timezone: str) -> None:
    """Write the commented settings file, never over an existing one."""
    try:
        setting = f"timezone = {json.dumps(checked_zone(timezone))}"
        text = files(__package__).joinpath("config.toml").read_text("utf-8")
        with path.open("x", encoding="utf-8") as file:
            file.write(text.replace('timezone = "UTC"', setting))
    except ValueError as error:
        raise ConfigError(str(error)) from None
    except FileExistsError:
        raise ConfigError(f"{path} already exists. Edit it, or move it away first.") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. `orderwatch init` writes one.") from None
    except ValueError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None


def _apply(raw: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise ConfigError(f"{override.removeprefix('columns.')!r} needs the form KEY=VALUE.")
    *sections, name = key.strip().split(".", 1 if key.startswith(("columns.", "roles.")) else -1)
    for section in sections:
        raw = raw.setdefault(section, {})
        if not isinstance(raw, dict):
            raise ConfigError(f"{key}: {section} is not a section that --set can change.")
    try:
        raw[name] = text if sections == ["columns"] else tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        raw[name] = text


def _complaints(error: ValidationError) -> Iterator[str]:
    for problem in error.errors():
        place = [part for part in problem["loc"] if isinstance(part, str)]
        if problem["type"] == "extra_forbidden":
            yield f"There is no setting {'.'.join(place)!r}. {_nearest_setting(place)}"
        else:
            yield f"Setting {'.'.join(place)}: {problem['msg'].removeprefix('Value error, ')}"


def _nearest_setting(place: list[str]) -> str:
    """Suggest the right spelling, or the right section for a key that is in the wrong one."""
    sections = sections_of_settings()
    own = sections.get(".".join(place[:-1])) or sections[place[0]]
    if not get_close_matches(place[-1], own, 1, 0.8):
        for name, keys in sections.items():
            if place[-1] in keys and not name.startswith(("sources.", "rules")):
                return (
                    f"It belongs under [{name}]." if name else "It belongs at the top, above every [section]."
                )
    return suggestion(place[-1], own)


def sections_of_settings() -> dict[str, list[str]]:
    """Return the keys of the top level, of each section, and of each type of source."""
    sections = {"": list(Config.model_fields)}
    for name, field in Config.model_fields.items():
        if isinstance(field.default, BaseModel):
            sections[name] = list(type(field.default).model_fields)
    for kind in (FileSource, *get_args(PolledSource)):
        sections[f"sources.{get_args(kind.model_fields['type'].annotation)[0]}"] = list(kind.model_fields)
    return sections | {"rules": list(Rule.model_fields)}
