"""Commands for API tokens."""

from typing import Annotated

import typer

from orderwatch.cli.options import ConfigFile, Settings, opened
from orderwatch.cli.output import show
lazy from orderwatch.monitor.tokens import add_token, list_tokens, revoke_token

token = typer.Typer(help="Make and revoke the tokens that programs use for the API.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="What the token is for, such as checkout.")]


@token.command()
def add(
    name: Name,
    orders_only: Annotated[
        bool, typer.Option("--orders-only", help="Let it send orders and nothing else.")
    ] = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Make a token, and print only that. It cannot be shown again."""
    with opened(config, settings, create=True) as context:
        show(add_token(context, name, orders_only))


@token.command()
def revoke(name: Name, config: ConfigFile = None, settings: Settings = None) -> None:
    """End a token's access at once."""
    with opened(config, settings) as context:
        revoke_token(context, name)
    show(f"Revoked {name}.")


@token.command("list")
def list_all(config: ConfigFile = None, settings: Settings = None) -> None:
    """List the tokens' names."""
    with opened(config, settings) as context:
        for each in list_tokens(context):
            show(each.name + " (orders only)" * each.orders_only)
