"""How an option is declared, and the options that several commands share."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, TypedDict, overload


class Frame(Protocol):
    """A pandas or polars DataFrame, or a `datasets.Dataset`."""

    @property
    def shape(self) -> Any: ...


StrPath = str | PathLike[str]
Paths = StrPath | Sequence[StrPath]
Input = StrPath | Iterable[StrPath] | Iterable[Mapping[str, Any]] | Frame
# A list, or one string with commas. `listed` gives the list.
Names = str | Sequence[str]
# Texts that may hold a comma themselves. `each` gives the list.
Texts = str | Sequence[str]
# A dict, or NAME=VALUE strings. `pairs` gives the strings.
Pairs = str | Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Help:
    """What the command line, the man page and the checks need to know of a parameter."""

    text: str  # `{names}` stands for the `names`
    metavar: str | None = None
    _: KW_ONLY
    min: float | None = None
    max: float | None = None
    aliases: Sequence[str] = ()  # other flags, such as -n
    names: Callable[[], Iterable[str]] | None = None  # a registry's, loaded only when needed
    # A file or folder that has to exist, a folder that is written, or a model that may be a folder.
    path: Literal["file", "folder", "new folder", "model"] | None = None
    default: Any = None  # of a shared option, since a TypedDict has no place for one


class RunOptions(TypedDict, total=False):
    output: Annotated[
        StrPath | None, Help("Write here, whole or not at all.", "FILE", aliases=["-o"])
    ]
    on_error: Annotated[
        Literal["mark", "stop", "skip"],
        Help("Pass a bad record on with `error`, stop at it, or leave it out.", default="mark"),
    ]
    quiet: Annotated[bool, Help("Print only errors.", aliases=["-q"], default=False)]
    debug: Annotated[bool, Help("Show tracebacks.", default=False)]
    stream: bool  # without a Help, it is for Python alone


Brief = Annotated[
    bool, Help("Give latex or markdown as the terminal's table, with a caption.", default=False)
]


class SummaryOptions(RunOptions, total=False):
    format: Annotated[
        Literal["jsonl", "table", "csv", "markdown", "latex"] | None,
        Help("By default a table on a terminal, and JSONL elsewhere."),
    ]
    brief: Brief
    full: Annotated[bool, Help("Show every table and note, not only the main ones.", default=False)]


class ScaleOptions(RunOptions, total=False):
    jobs: Annotated[int | None, Help("Work in so many processes or actors.", min=1, max=4096)]
    shard: Annotated[str | None, Help("Only part I (from 0) of N, by the image's id.", "I/N")]
    engine: Annotated[Literal["local", "ray"], Help("Run here, or on Ray Data.", default="local")]
    ray_address: Annotated[
        str | None, Help("Join this Ray cluster, or `auto`, and start none.", "HOST:PORT")
    ]


Records = Annotated[Input, Help("JSONL, plain or compressed; stdin if none or -.", "FILE")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Help("Where models run.")]
Seed = Annotated[int, Help("Seed of everything random.", min=0)]
Resamples = Annotated[int, Help("Bootstrap resamples.", min=100, max=100_000)]
Correction = Annotated[
    Literal["holm", "bonferroni", "none"], Help("How p is corrected over the tests of a measure.")
]
Group = Annotated[str, Help("The fields that make the groups, as source or lang,source.", "FIELDS")]
NoCache = Annotated[bool, Help("Neither read nor keep cached results.")]
KeepFlagged = Annotated[
    bool, Help("Count flagged texts, such as refusals and loops, and invented objects.")
]
KeepStrays = Annotated[
    bool, Help("Do not look for texts about another image, which takes an encoder.")
]
By = Annotated[Names, Help("The fields whose values are the groups, as split,kind.", "FIELDS")]
TextField = Annotated[
    str | None, Help("Read this field, such as text, and not the English text.", "NAME")
]
Images = Annotated[StrPath | None, Help("The images' folder.", path="folder")]
FactFile = Annotated[
    Input | None, Help("Records with each image's `facts`: sentences that are true.", path="file")
]
Encoder = Annotated[str, Help("A sentence-transformers encoder.", path="model")]

Endpoint = Annotated[
    str | None, Help("An OpenAI-compatible server. The key comes from CAPVAR_API_KEY.", "URL")
]
Workers = Annotated[int, Help("Requests at one time.", min=1, max=256)]
Retries = Annotated[int, Help("Retries of a request.", min=0, max=100)]
Timeout = Annotated[float, Help("Seconds that a whole request may take.", "S", min=0.1)]
MaxTokens = Annotated[int | None, Help("The longest answer, reasoning included.", min=1)]
Parameters = Annotated[
    Pairs | None,
    Help("Also send this to the endpoint, as reasoning_effort=low. Repeatable.", "NAME=JSON"),
]


def each(values: Any) -> list[Any]:
    """The values of a repeatable option, which can also be given just one."""
    if values is None:
        return []
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def listed(values: Names | None) -> list[str]:
    """`--x a,b` and `--x a --x b` mean the same."""
    items = (item.strip() for value in each(values) for item in str(value).split(","))
    return [item for item in items if item]


def pairs(values: Pairs | None, as_json: bool = False) -> list[str]:
    if isinstance(values, Mapping):
        return [f"{name}={json.dumps(v) if as_json else v}" for name, v in values.items()]
    return each(values)


@overload
def as_path(value: StrPath) -> Path: ...
@overload
def as_path(value: StrPath | None) -> Path | None: ...
def as_path(value: StrPath | None) -> Path | None:
    return None if value is None else Path(value)
