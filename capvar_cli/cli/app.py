"""The typer app. It knows no option by name."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from capvar_cli import __version__
from capvar_cli.api import NAMES, SECTIONS, studies
from capvar_cli.api.command import COMMANDS, Command, Option

Execute = Callable[[Command, list[Any], dict[str, Any]], int]


class SectionedGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:12}", self.commands[name].get_short_help_str(90)) for name in names]
                )


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"capvar {__version__}")
        raise typer.Exit


def overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Measure how texts about the same image differ, by language, by model or by purpose.

    Commands read and write JSONL, one record a line, and join into pipelines.

    Example:
      capvar parse-sg captions.jsonl | capvar union | capvar coverage | capvar compare
    """


def _help(function: object) -> str:
    """With the sign that keeps typer from wrapping an example's lines."""
    return re.sub("(?m)^Example:", "\b\nExample:", inspect.getdoc(function) or "")


def _parameter(option: Option) -> inspect.Parameter:
    declared, default, kind = option.help, option.parameter.default, option.value_type
    text = declared.text
    if declared.names:
        text = text.replace("{names}", ", ".join(declared.names()))
    if option.choices:
        kind = Literal[option.choices]
    if option.repeats:
        kind = list[kind]  # type: ignore[valid-type]
        if isinstance(default, str):
            default = [default] if default else None
        elif option.is_argument:
            default = None
    if option.is_argument:
        info = typer.Argument(help=text, metavar=option.metavar)
    else:
        flags = sorted([option.flag, *declared.aliases], key=lambda flag: flag.startswith("--"))
        info = typer.Option(
            *flags, help=text, metavar=option.metavar, min=declared.min, max=declared.max
        )
    return inspect.Parameter(
        option.parameter.name,
        inspect.Parameter.KEYWORD_ONLY,
        annotation=Annotated[kind | None if default is None else kind, info],
        default=default,
    )


def _callback(command: Command, execute: Execute) -> Callable[..., None]:
    def callback(**values: Any) -> None:
        arguments: list[Any] = []
        for name, option in command.options.items():
            if option.is_argument:
                value = values.pop(name)
                arguments += (value or []) if option.repeats else [value]
        raise typer.Exit(execute(command, arguments, values))

    parameters = list(map(_parameter, command.options.values()))
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return callback


def build_app(execute: Execute, with_options: Iterable[str] = NAMES) -> typer.Typer:
    """Only the commands `with_options` are built whole, so that start-up stays quick."""
    app = typer.Typer(
        name="capvar",
        cls=SectionedGroup,
        callback=overview,
        help=_help(overview),
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,  # help drawn by rich takes twice as long to appear
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in NAMES:
        text = _help(COMMANDS[name].body if name in COMMANDS else studies.study)
        if name not in with_options:
            app.command(name, help=text)(lambda: None)
        elif name in COMMANDS:
            app.command(name, help=text)(_callback(COMMANDS[name], execute))
        else:
            group = typer.Typer(help=text, no_args_is_help=True, rich_markup_mode=None)
            for command in COMMANDS.values():
                if command.name.startswith(f"{name} "):
                    register = group.command(command.name.split()[1], help=_help(command.body))
                    register(_callback(command, execute))
            app.add_typer(group, name=name)
    return app
