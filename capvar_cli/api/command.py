"""`@command`: a function's signature is the only declaration of its options, and checks them."""

import inspect
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from os import PathLike, fspath
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, Literal, get_args, get_origin

from capvar_cli.api.options import Help, each
from capvar_cli.errors import UsageError, check_choice

if TYPE_CHECKING:
    from capvar_cli.api.run import Run as Run
else:
    Run = object  # commands name it in their signatures, and help should not wait for it

Options = typing.ParamSpec("Options")
Row = typing.TypeVar("Row", bound=Mapping[str, Any])
Text = typing.TypeVar("Text", bound=str | bytes)

_PATH_METAVARS = {"file": "FILE", "folder": "DIR", "new folder": "DIR", "model": "MODEL"}


def _members(annotation: Any) -> tuple[Any, ...]:
    is_union = get_origin(annotation) in (typing.Union, UnionType)
    return get_args(annotation) if is_union else (annotation,)


@dataclass(frozen=True)
class Option:
    """A parameter with a Help. One that is positional is an argument of the command."""

    parameter: inspect.Parameter
    types: tuple[Any, ...]  # the members of its union
    help: Help

    @property
    def is_argument(self) -> bool:
        return self.parameter.kind != inspect.Parameter.KEYWORD_ONLY

    @property
    def flag(self) -> str:
        return "--" + self.parameter.name.rstrip("_").replace("_", "-")

    @property
    def repeats(self) -> bool:
        is_variadic = self.parameter.kind == inspect.Parameter.VAR_POSITIONAL
        return is_variadic or any(get_origin(kind) in (Sequence, Iterable) for kind in self.types)

    @property
    def value_type(self) -> Any:
        """That of one word on the command line."""
        return Path if PathLike[str] in self.types else self.types[0]

    @property
    def metavar(self) -> str | None:
        usual = _PATH_METAVARS.get(self.help.path or "")
        return self.help.metavar or usual or {int: "N", float: "X"}.get(self.value_type)

    @property
    def choices(self) -> tuple[str, ...]:
        if get_origin(self.value_type) is Literal:
            return get_args(self.value_type)
        return tuple(self.help.names()) if self.help.names and not self.repeats else ()

    def checked(self, value: Any) -> Any:
        name = (self.metavar or self.flag) if self.is_argument else self.flag
        if self.value_type is bool:
            if value not in (True, False):
                raise UsageError(f"{name} is a switch. Give it True or False.")
            return bool(value)
        if self.value_type in (int, float):
            numbers = [self._number(name, given) for given in each(value)]
            if not self.repeats and len(numbers) != 1:
                raise UsageError(f"{name} takes one number.")
            return numbers if self.repeats else numbers[0]
        if self.value_type is str and not self.repeats:  # such as a model's folder as a Path
            value = ",".join(map(str, each(value)))
        if choices := self.choices:
            check_choice(value, choices, name)
        for path in self.paths(value):
            self._check_path(name, path)
        return value

    def _number(self, name: str, given: Any) -> Any:
        try:
            number = self.value_type(str(given))
        except ValueError:
            wanted = "a whole number" if self.value_type is int else "a number"
            raise UsageError(f"{name} takes {wanted}, not {given!r}.") from None
        least, most = self.help.min, self.help.max
        if number != number or (least is not None and number < least):
            raise UsageError(f"{name} {given} is too small. Give it at least {least or 0}.")
        if most is not None and number > most:
            raise UsageError(f"{name} {given} is too large. Give it at most {most}.")
        return number

    def paths(self, value: Any) -> list[Path]:
        """The files and folders that a value names. Records in memory name none."""
        values = value if isinstance(value, list | tuple) else [value]
        named = [fspath(given) for given in values if isinstance(given, str | PathLike)]
        return list(map(Path, named)) if self.help.path else []

    def _check_path(self, name: str, path: Path) -> None:
        kind = self.help.path
        if kind in ("file", "folder") and not path.exists():
            raise UsageError(f"{name} {path} does not exist. Check the path.")
        if kind == "file" and path.is_dir():
            raise UsageError(f"{name} {path} is a folder. Name a file.")
        if kind in ("folder", "new folder") and path.is_file():
            raise UsageError(f"{name} {path} is a file. Name a folder.")
        if kind == "new folder" and (file := next(filter(Path.is_file, path.parents), None)):
            raise UsageError(f"{name} {path}: {file} is a file. Name another folder.")


@dataclass
class Command:
    name: str
    body: Callable[..., Any]

    @cached_property
    def _declared(self) -> list[inspect.Parameter]:
        """Between the Run and the shared options."""
        return list(inspect.signature(self.body).parameters.values())[1:]

    @cached_property
    def _shared(self) -> dict[str, Any]:
        (options,) = get_args(self._declared[-1].annotation)
        return dict(options.__annotations__)

    @cached_property
    def signature(self) -> inspect.Signature:
        """As callers see it, with the shared options written out."""
        shared = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                annotation=annotation,
                default=get_args(annotation)[1].default if get_args(annotation) else False,
            )
            for name, annotation in self._shared.items()
        ]
        return inspect.Signature([*self._declared[:-1], *shared])

    @cached_property
    def options(self) -> dict[str, Option]:
        found = {}
        for name, parameter in self.signature.parameters.items():
            if get_origin(parameter.annotation) is Annotated:
                kind, help = get_args(parameter.annotation)
                types = tuple(member for member in _members(kind) if member is not NoneType)
                found[name] = Option(parameter, types, help)
        return found

    def _named(self, keywords: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        """Under their parameters' names. None stands for the default."""
        known = {name: name for name in self.signature.parameters}
        for name, option in self.options.items():
            known |= {alias.lstrip("-"): name for alias in option.help.aliases}
        for keyword, value in keywords.items():
            if keyword not in known:
                raise UsageError(f"{self.name} has no option `{keyword}`: {', '.join(known)}.")
            if value is not None:
                yield known[keyword], value

    def start(self, run: Run, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Checks the options, and gives what the body returns: records, a Summary or text."""
        try:
            bound = self.signature.bind(*arguments, **dict(self._named(keywords)))
        except TypeError as error:
            raise UsageError(f"{self.name}: {error}.") from None
        given = []
        for name, value in bound.arguments.items():
            option = self.options.get(name)
            if option and not (option.is_argument and option.repeats):
                bound.arguments[name] = option.checked(value)
                given += [(option.help.path, path) for path in option.paths(value)]
        own = {name: value for name, value in bound.kwargs.items() if name not in self._shared}
        run.configure({name: bound.kwargs[name] for name in bound.kwargs.keys() - own}, given)
        return self.body(run, *bound.args, **own)


# By name, as `parse-sg` and `study serve`.
COMMANDS: dict[str, Command] = {}


@typing.overload
def command(body: Callable[Concatenate[Run, Options], Text]) -> Callable[Options, Text]: ...  # type: ignore[overload-overlap]
@typing.overload
def command(
    body: Callable[Concatenate[Run, Options], Iterable[Row] | str | bytes],
) -> Callable[Options, list[Row]]: ...
def command(body: Callable[..., Any]) -> Callable[..., Any]:
    """The body gets a Run first, which holds the shared options that its `**` parameter names."""
    name = body.__name__.strip("_").replace("study_", "study ").replace("_", "-")
    declared = COMMANDS[name] = Command(name, body)

    @wraps(body)
    def function(*arguments: Any, **keywords: Any) -> Any:
        from capvar_cli.api.run import Run

        run = Run(name)
        return run.result(lambda: declared.start(run, arguments, keywords))

    function.__signature__ = declared.signature  # type: ignore[attr-defined]
    function.__annotations__ = {
        p.name: p.annotation for p in declared.signature.parameters.values()
    }
    return function
