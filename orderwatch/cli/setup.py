"""Commands that set a shop up and say how it stands."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from tzlocal import get_localzone_name

from orderwatch.cli.options import AsJson, ConfigFile, Settings, opened
from orderwatch.cli.output import counted, describe_layout, show
from orderwatch.times import SECOND, spoken_duration
lazy from orderwatch.monitor.accounts import add_user, disable_user, issue_link, list_users, set_password
lazy from orderwatch.monitor.config_file import write_config
lazy from orderwatch.monitor.context import Context
lazy from orderwatch.monitor.lists import preview_rules
lazy from orderwatch.monitor.status import learning_lines, shop_status
lazy from orderwatch.orders import order_name

user = typer.Typer(help="Add and manage the people who may sign in.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The user's name.")]

_SOURCES_LISTED = 10
_ORDERS_PREVIEWED = 100_000


def init(
    timezone: Annotated[str | None, typer.Option(help="The shop's time zone, such as Europe/Berlin.")] = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")] = Path("config.toml"),
) -> None:
    """Write a commented config.toml, asking for the shop's time zone."""
    if timezone is None and not config.exists():
        timezone = _ask("The shop's time zone", default=get_localzone_name() or "UTC")
    write_config(config, timezone or "UTC")
    show(f"Wrote {config}, with the time zone {timezone}.")
    show("Next: orderwatch import FILE, or orderwatch run FOLDER")


def status(as_json: AsJson = False, config: ConfigFile = None, settings: Settings = None) -> None:
    """Show counts, sources, the model's age, what was assumed, and what is wrong or not active yet."""
    with opened(config, settings) as context:
        found = shop_status(context)
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    else:
        _show_status(found)


def rules(config: ConfigFile = None, settings: Settings = None) -> None:
    """Show what each rule in the settings would have matched among the latest orders."""
    with opened(config, settings) as context:
        previews = preview_rules(context, context.config.rules, _ORDERS_PREVIEWED)
    if not previews:
        show("There are no rules. Add one under [[rules]] in config.toml.")
    for each in previews:
        show(each.rule.name, bold=True)
        decided = f"{each.confirmed:,} confirmed, {each.dismissed:,} dismissed"
        show(f"  Would {each.rule.action} {each.matched:,} of {counted(each.orders, 'order')}: {decided}")
        if each.examples:
            show(f"  Latest: {', '.join(map(order_name, each.examples))}")
        for name in each.missing:
            show(f"  None of them has the field {name}.")


@user.command()
def add(
    name: Name,
    admin: Annotated[
        bool, typer.Option("--admin", help="Let them manage the team. The first user can.")
    ] = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Add a user. The password is asked for, or piped in. With none, they get a one-time link."""
    with opened(config, settings, create=True) as context:
        password = _ask("Password (empty for a sign-in link)", default="", secret=True)
        add_user(context, name, password or None, admin)
        show(f"Added {name}.")
        if not password:
            _show_link(context, name)


@user.command()
def password(name: Name, config: ConfigFile = None, settings: Settings = None) -> None:
    """Set a user's password, which signs them out everywhere and enables them again."""
    with opened(config, settings) as context:
        set_password(context, name, _ask("New password", default="", secret=True))
    show(f"Set the password of {name}.")


@user.command()
def link(name: Name, config: ConfigFile = None, settings: Settings = None) -> None:
    """Print a link that signs a user in once."""
    with opened(config, settings) as context:
        _show_link(context, name)


@user.command()
def disable(name: Name, config: ConfigFile = None, settings: Settings = None) -> None:
    """End a user's access. Their name stays on their verdicts."""
    with opened(config, settings) as context:
        disable_user(context, name)
    show(f"Disabled {name}.")


@user.command("list")
def list_all(config: ConfigFile = None, settings: Settings = None) -> None:
    """List the users."""
    with opened(config, settings) as context:
        for each in list_users(context):
            show(
                each.name
                + " (admin)" * each.admin
                + (" (disabled)" if each.disabled else "" if each.password_hash else " (no password)")
            )


def _ask(question: str, default: str, secret: bool = False) -> str:
    """Ask at a terminal. Elsewhere, take a line of standard input."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n") or default
    return typer.prompt(
        question, default, hide_input=secret, confirmation_prompt=secret, show_default=not secret, err=True
    )


def _show_link(context: Context, name: str) -> None:
    show(
        f"This link signs {name} in once, within a day: {context.config.web.url()}{issue_link(context, name)}"
    )


def _show_status(found: dict[str, Any]) -> None:
    for name in ("orders", "scored", "rejected", "open_flags"):
        show(f"{name.replace('_', ' ').capitalize():<12}{found[name]:>10,}")
    model, assumed = found["model"], found["assumed"]
    sources = [line for source in found["sources"][:_SOURCES_LISTED] for line in _source_lines(source)]
    unmatched = found["unmatched_payments"]
    unlisted = len(found["sources"]) - _SOURCES_LISTED
    sections = {
        "Problems": found["problems"],
        "Going on": found["disruptions"],
        "Model": model and _model_lines(model),
        "Learning": learning_lines(found),
        "Alerts": [
            f"{a['destination']}: {a['waiting']:,} waiting, last sent {a['last_sent_at'] or 'never'}"
            for a in found["alerts"]
        ],
        "Sources": sources + [f"and {unlisted:,} read earlier"] * (unlisted > 0) + found["waiting"],
        f"Payments with no order ({unmatched['count']:,})": [
            f"{p['kind']} {p['id']}, {p['amount']} {p['currency'] or ''}, {p['at']}"
            for p in unmatched["latest"][:_SOURCES_LISTED]
        ],
        "Latest rejected rows": [
            f"{r['source']}, row {r['row']}: {r['reason']}" for r in found["rejected_rows"]
        ],
        "Assumed": [
            f"Times with no offset are in {assumed['timezone']}.",
            *([f"Amounts with no currency are in {assumed['currency']}."] if assumed["currency"] else []),
            *(f"Column {name}: {role}" for name, role in assumed["roles"].items()),
        ],
        "Not active": found["inactive"],
        "Database": ["{name}, {version}".format(**found["database"])],
    }
    for title, lines in sections.items():
        if lines:
            show()
            show(title, bold=True)
            for line in lines:
                show(f"  {line}")


def _model_lines(model: dict[str, Any]) -> list[str]:
    age = spoken_duration(model["age_seconds"] * SECOND)
    return [
        f"Version {model['version']}, fitted {age} ago on {counted(model['orders'], 'order')}",
        f"Detectors: {', '.join(model['detectors'])}",
        f"A score of {model['flag_line']:.1f} or more is a flag.",
        model["drift"],
        *["It is held by a rollback, until that is released on the Model page."] * model["rolled_back"],
    ]


def _source_lines(source: dict[str, Any]) -> list[str]:
    counts = f"{counted(source['orders'], 'order')}, {counted(source['rejected'], 'row')} rejected"
    lines = [
        f"{source['name']}" + f" ({source['format']})" * bool(source["format"]),
        f"  {counts}, last read {source['last_read_at']}",
    ]
    if source["lag_seconds"] is not None:
        lines.append(f"  Its newest order took {spoken_duration(source['lag_seconds'] * SECOND)} to arrive.")
    if source["cannot_reveal"]:
        lines.append(f"  Its fields cannot reveal {'; '.join(source['cannot_reveal'])}.")
    return lines + [f"  Columns: {describe_layout(source['mapping'], source['formats'])}"] * bool(
        source["mapping"]
    )
