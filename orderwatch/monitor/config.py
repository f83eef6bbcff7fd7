"""Settings: what `config.toml` may hold."""

import codecs
import zlib
from datetime import time
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)
from sqlalchemy import URL, make_url

from orderwatch import fields
from orderwatch.errors import suggestion
from orderwatch.sources.options import DateOrder, DecimalMark


def checked_zone(name: str) -> str:
    """Return a time zone's name, or raise ValueError with the nearest one."""
    try:
        return ZoneInfo(name).key
    except KeyError, ValueError, OSError:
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


def _location(given: object) -> Path | URL:
    if isinstance(given, Path | URL):
        return given
    if "://" not in str(given):
        return Path(str(given))
    if not str(given).startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise ValueError("give a file's name, or a URL like postgresql://orderwatch@db.example.com/shop.")
    return make_url(str(given))


def _spelt_out(location: Path | URL) -> str:
    return location.render_as_string(hide_password=False) if isinstance(location, URL) else str(location)


Location = Annotated[Any, BeforeValidator(_location), PlainSerializer(_spelt_out)]
WebAddress = Annotated[str, Field(pattern=r"^https?://[^/\s]+\S*$")]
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


class Condition(_Section):
    """A comparison of one field with a value."""

    model_config = ConfigDict(coerce_numbers_to_str=False)

    field: str = Field(min_length=1)
    comparison: fields.Comparison
    value: int | float | str | list[int | float | str]

    @model_validator(mode="after")
    def _can_be_compared(self) -> Self:
        known = [
            name for name in (*fields.ORDER_FIELDS, *fields.LINE_FIELDS) if name not in fields.TIME_FIELDS
        ]
        if self.field in fields.TIME_FIELDS:
            raise ValueError("a rule cannot compare times.")
        if self.field not in known and get_close_matches(self.field, known, 1, 0.8):
            other = f"For another column of that name, write {fields.EXTRA + self.field!r}."
            raise ValueError(f"there is no field {self.field!r}. {suggestion(self.field, known)} {other}")
        if isinstance(self.value, list) != self.comparison.endswith("in"):
            raise ValueError("`in` and `not in` take a list, and the other comparisons one value.")
        values = self.value if isinstance(self.value, list) else [self.value]
        is_number = self.field in fields.NUMBER_FIELDS
        if self.comparison[0] in "<>" and self.field in known and not is_number:
            raise ValueError(f"{self.field} is text, so it has no {self.comparison}.")
        if (is_number or self.comparison[0] in "<>") and any(isinstance(each, str) for each in values):
            raise ValueError(f"compare {self.field} with a number, written without quotes.")
        if is_number and self.comparison in fields.TEXT_COMPARISONS:
            raise ValueError(f"{self.field} is a number, so it has no `{self.comparison}`.")
        return self


class Rule(Condition):
    """Orders that meet the condition, and those under `also`, are flagged or trusted."""

    name: str = Field(min_length=1, max_length=200)
    action: Literal["flag", "trust"] = "flag"
    also: list[Condition] = []


class Alerts(_Section):
    """When and how people are told. Apprise URLs hold secrets, so they come from the environment."""

    webhook_url: WebAddress | None = None
    heartbeat_url: WebAddress | None = None
    digest: Literal["daily", "weekly", "off"] = "daily"
    digest_at: time = time(8)
    min_score: float = Field(default=0, ge=0)
    gather_seconds: float = Field(default=30, ge=0)
    pause_minutes: float = Field(default=10, ge=0)
    personal_details: bool = False


class Segments(_Section):
    """How customers are grouped."""

    method: fields.SegmentMethod = "kmeans"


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
    admin_url: Annotated[
        dict[str, Annotated[str, Field(pattern=r"^https?://\S*\{order_id\}")]],
        BeforeValidator(lambda given: {fields.DEFAULT_STORE: given} if isinstance(given, str) else given),
    ] = {}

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

    timezone: Annotated[str, AfterValidator(checked_zone)] = "UTC"
    currency: Currency | None = None
    database: Location = Path("orderwatch.db")
    backups: Path = Path("backups")
    retention_days: int | None = Field(default=None, ge=30, le=36_500)
    sources: list[Source] = []
    webhooks: Webhooks = Webhooks()
    stripe: Stripe = Stripe()
    keep_test_orders: bool = False
    files: Files = Files()
    columns: Columns = {}
    roles: dict[str, fields.Role] = {}
    flags: Flags = Flags()
    rules: list[Rule] = []
    exchange_rates: dict[Currency, Annotated[float, Field(gt=0)]] = {}
    alerts: Alerts = Alerts()
    segments: Segments = Segments()
    schedule: Schedule = Schedule()
    web: Web = Web()
    detectors: dict[str, DetectorSettings] = {}

    @property
    def stores(self) -> list[str]:
        """The stores that the settings know of."""
        named = [*(source.store for source in self.sources), *self.webhooks.stores.values()]
        return list(dict.fromkeys([fields.DEFAULT_STORE, *named]))

    @property
    def file_sources(self) -> list[FileSource]:
        """The files and folders to watch."""
        return [source for source in self.sources if isinstance(source, FileSource)]

    @property
    def polled_sources(self) -> list[PolledSource]:
        """The other systems to fetch orders from."""
        return [source for source in self.sources if not isinstance(source, FileSource)]
