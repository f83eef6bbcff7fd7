"""Settings: what `config.toml` may hold, and how it is read."""

import codecs
import json
import tomllib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from orderwatch import fields
from orderwatch.errors import ConfigError, suggestion
from orderwatch.sources.options import DateOrder, DecimalMark

DEFAULT_PATH = Path("config.toml")


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        hint = suggestion(name, available_timezones())
        raise ValueError(
            f"there is no time zone {name!r}. "
            + (hint if len(hint) < 80 else "Write one like Europe/Berlin.")
        ) from None


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"there is no encoding {name!r}. Write one like utf-8 or cp1250.") from None


def _columns(chosen: dict[str, str]) -> dict[str, str]:
    for name in chosen.keys() - fields.MAPPABLE:
        raise ValueError(f"there is no field {name!r}. {suggestion(name, fields.MAPPABLE)}")
    taken = [column.casefold() for column in chosen.values() if column]
    if len(set(taken)) < len(taken):
        raise ValueError("two fields name the same column. Give each its own.")
    return chosen


Columns = Annotated[dict[str, str], AfterValidator(_columns)]
Currency = Annotated[str, Field(pattern="^[A-Za-z]{3}$"), AfterValidator(str.upper)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Files(_Section):
    """How files are read, where they do not say themselves."""

    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None


class Source(Files):
    """A watched file or folder."""

    path: Path
    store: str = Field(default=fields.DEFAULT_STORE, min_length=1)
    columns: Columns = {}


class Flags(_Section):
    """Where the flag line lies, and what a review is worth."""

    false_alarm_rate: float = Field(default=0.005, gt=0, le=0.2)
    reviews_per_day: float | None = Field(default=None, gt=0)
    review_cost: float | None = Field(default=None, gt=0)
    audit_share: float = Field(default=0, ge=0, le=0.2)


class Schedule(_Section):
    """How often things happen."""

    poll_seconds: float = Field(default=2, ge=0.05)
    retrain_hours: float = Field(default=24, gt=0)
    training_orders: int = Field(default=400_000, ge=1000)


class Web(_Section):
    """Where the pages are served."""

    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=0, le=65535)
    public_url: str | None = Field(default=None, pattern=r"^https?://[^/\s]+/?$")

    def url(self, port: int | None = None) -> str:
        """Return the address that people open."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        local = f"http://{f'[{host}]' if ':' in host else host}:{port or self.port}"
        return (self.public_url or local).rstrip("/")


class DetectorSettings(BaseModel):
    """One detector. Any other key is a parameter for it."""

    model_config = ConfigDict(extra="allow", frozen=True)

    enabled: bool = True
    use: str | None = None
    weight: float | None = Field(default=None, gt=0, allow_inf_nan=False)


class Config(_Section):
    """All settings."""

    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    currency: Currency | None = None
    database: Path = Path("orderwatch.db")
    sources: list[Source] = []
    files: Files = Files()
    columns: Columns = {}
    roles: dict[str, fields.Role] = {}
    flags: Flags = Flags()
    exchange_rates: dict[Currency, Annotated[float, Field(gt=0)]] = {}
    schedule: Schedule = Schedule()
    web: Web = Web()
    detectors: dict[str, DetectorSettings] = {}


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
    sources = [each.model_copy(update={"path": folder / each.path.expanduser()}) for each in config.sources]
    return config.model_copy(update={"database": folder / config.database.expanduser(), "sources": sources})


def write_config(path: Path, timezone: str) -> None:
    """Write the commented settings file, never over an existing one."""
    try:
        setting = f"timezone = {json.dumps(_zone(timezone))}"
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
    sections: dict[str, list[str]] = {"": list(Config.model_fields)}
    for name, field in Config.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, _Section):
                sections[name] = list(kind.model_fields)
    for name, keys in sections.items():
        if place[-1] in keys:
            return f"It belongs under [{name}]." if name else "It belongs at the top, above every [section]."
    return suggestion(place[-1], sections["".join(place[:-1])])
