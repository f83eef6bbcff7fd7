"""Settings, turned into what the lower layers take."""

from collections.abc import Mapping, Sequence

from orderwatch import fields
from orderwatch.detectors.registry import DetectorSpec, build_detector
from orderwatch.errors import ConfigError, DetectorError
from orderwatch.monitor.config import Config, DetectorSettings, Files, FileSource, Rule
from orderwatch.orders import Batch
from orderwatch.scoring import policy
from orderwatch.scoring.model import DEFAULT_DETECTORS, Recipe
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.roles import role_from_name, role_from_values


def read_options(config: Config, card_key: bytes, source: FileSource | None = None) -> ReadOptions:
    """Return how to read files, with a source's own settings over the general ones."""
    own = source.model_dump(include=set(Files.model_fields), exclude_none=True) if source else {}
    return ReadOptions(
        timezone=config.timezone,
        store=source.store if source else fields.DEFAULT_STORE,
        currency=config.currency,
        columns=config.columns | (source.columns if source else {}),
        card_key=card_key,
        keep_tests=config.keep_test_orders,
        **(config.files.model_dump() | own),
    )


def feed_options(config: Config, card_key: bytes, store: str, columns: Mapping[str, str]) -> ReadOptions:
    """Return how to read what a program sends, which the settings for files do not apply to."""
    return ReadOptions(
        config.timezone,
        store,
        config.currency,
        columns=columns,
        card_key=card_key,
        keep_tests=config.keep_test_orders,
    )


def model_recipe(config: Config, roles: Mapping[str, fields.Role]) -> Recipe:
    """Return the settings that shape a model."""
    flags = config.flags
    return Recipe(
        config.timezone, roles, detector_specs(config), flags.false_alarm_rate, flags.reviews_per_day
    )


def shop_rules(rules: Sequence[Rule]) -> list[policy.Rule]:
    """Return rules from the settings as scoring takes them."""
    return [
        policy.Rule(
            rule.name,
            rule.action,
            [policy.Condition(each.field, each.comparison, each.value) for each in (rule, *rule.also)],
        )
        for rule in rules
    ]


def detector_specs(config: Config) -> dict[str, DetectorSpec]:
    """Return the detectors that are switched on, with the user's parameters over the defaults."""
    specs = {}
    for name in DEFAULT_DETECTORS | config.detectors:
        settings = config.detectors.get(name, DetectorSettings())
        use = settings.use or name
        default = DEFAULT_DETECTORS.get(use, DetectorSpec(use))
        if settings.enabled:
            parameters = {**default.parameters, **(settings.model_extra or {})}
            specs[name] = DetectorSpec(use, settings.weight or default.weight, parameters)
    return specs


def check_detectors(config: Config) -> None:
    """Refuse a misspelt detector or parameter now, rather than at the first fit."""
    specs = detector_specs(config)
    if not specs:
        raise ConfigError("Every detector is switched off. Leave at least one on under [detectors].")
    for name in specs.keys() & config.detectors.keys():
        try:
            build_detector(specs[name])
        except DetectorError as error:
            raise ConfigError(f"Setting detectors.{name}: {error}") from None


def extra_columns(batch: Batch) -> list[str]:
    """Return the names of the columns that are no known field."""
    return [name.removeprefix(fields.EXTRA) for name in batch.orders if name.startswith(fields.EXTRA)]


def decide_roles(batch: Batch, known: Mapping[str, fields.Role]) -> dict[str, fields.Role]:
    """Return the known roles, and one for each other extra column whose name or values settle it."""
    roles = dict(known)
    for name in extra_columns(batch):
        if name not in roles:
            role = role_from_name(name)
            role = role or role_from_values(name, batch.orders[fields.EXTRA + name].take(batch.time_order()))
            if role:
                roles[name] = role
    return roles
