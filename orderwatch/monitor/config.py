"""Settings: what `config.toml` may hold, and how it is read."""

import codecs
import json
import tomllib
import zlib
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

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


def _private_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.username or not (
        parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1"))
    ):
        raise ValueError(
            "write it as https://shop.example.com. The key is sent with every request, so it must be HTTPS."
        )
    return url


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


class _Source(_Section):
    store: str = Field(default=fields.DEFAULT_STORE, min_length=1)
    columns: Columns = {}


class FileSource(_Source, Files):
    """A watched file or folder."""

    type: Literal["file"] = "file"
    path: Path


class WooCommerceSource(_Source):
    """A shop whose REST API is polled. `secrets` is how the names of its environment variables begin."""

    type: Literal["woocommerce"]
    url: Annotated[str, AfterValidator(_private_url)]
    poll_seconds: float = Field(default=60, ge=0.05)
    secrets: str = "ORDERWATCH_WOOCOMMERCE"

    @property
    def name(self) -> str:
        """What the source is listed as."""
        return self.url


class SqlSource(_Source):
    """A table or query in the shop's own database."""

    type: Literal["sql"]
    url: str
    table: str | None = None
    query: str | None = None
    changed: str | None = None
    poll_seconds: float = Field(default=30, ge=0.05)
    reread_hours: float = Field(default=24, gt=0)
    secrets: str = "ORDERWATCH_SQL"

    @model_validator(mode="after")
    def _names_its_rows(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`.")
        return self

    @property
    def name(self) -> str:
        """What the source is listed as, which has no password in it."""
        rows = self.table or f"query {zlib.crc32(str(self.query).encode()):08x}"
        return f"{rows} in {self.url.rpartition('@')[2].partition('?')[0]}"


class KafkaSource(_Source):
    """A topic whose messages are orders in JSON."""

    type: Literal["kafka"]
    servers: str
    topic: str
    group: str = "orderwatch"
    format: Literal["orderwatch", "shopify", "woocommerce"] = "orderwatch"
    options: dict[str, str | int | bool] = {}
    poll_seconds: float = Field(default=1, ge=0.05)
    secrets: str = "ORDERWATCH_KAFKA"

    @property
    def name(self) -> str:
        """What the source is listed as."""
        return f"{self.topic} on {self.servers}"


PolledSource = WooCommerceSource | SqlSource | KafkaSource
Source = Annotated[
    FileSource | PolledSource,
    Field(discriminator="type"),
    BeforeValidator(lambda given: {"type": "file"} | given if isinstance(given, dict) else given),
]


class Webhooks(_Section):
    """The store that each platform's webhooks belong to."""

    stores: dict[Literal["shopify", "woocommerce", "stripe"], str] = {}


class Stripe(_Section):
    """Whether Stripe's charges are the orders, or only their payments."""

    role: Literal["auto", "orders", "payments"] = "auto"
    metadata_key: str | None = None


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
    webhooks: Webhooks = Webhooks()
    stripe: Stripe = Stripe()
    keep_test_orders: bool = False
    files: Files = Files()
    columns: Columns = {}
    roles: dict[str, fields.Role] = {}
    flags: Flags = Flags()
    exchange_rates: dict[Currency, Annotated[float, Field(gt=0)]] = {}
    schedule: Schedule = Schedule()
    web: Web = Web()
    detectors: dict[str, DetectorSettings] = {}

    @property
    def file_sources(self) -> list[FileSource]:
        """The files and folders to watch."""
        return [source for source in self.sources if isinstance(source, FileSource)]

    @property
    def polled_sources(self) -> list[PolledSource]:
        """The other systems to fetch orders from."""
        return [source for source in self.sources if not isinstance(source, FileSource)]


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
    sections = sections_of_settings()
    own = sections[".".join(place[:-1])]
    if not get_close_matches(place[-1], own, 1, 0.8):
        for name, keys in sections.items():
            if place[-1] in keys and not name.startswith("sources."):
                return (
                    f"It belongs under [{name}]." if name else "It belongs at the top, above every [section]."
                )
    return suggestion(place[-1], own)


def sections_of_settings() -> dict[str, list[str]]:
    """Return the keys of the top level, of each section, and of each type of source."""
    sections = {"": list(Config.model_fields)}
    for name, field in Config.model_fields.items():
        if isinstance(field.default, _Section):
            sections[name] = list(type(field.default).model_fields)
    for kind in (FileSource, *get_args(PolledSource)):
        sections[f"sources.{get_args(kind.model_fields['type'].annotation)[0]}"] = list(kind.model_fields)
    return sections
