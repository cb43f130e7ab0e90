"""The input that these analyses share."""

from collections.abc import Iterable
from dataclasses import dataclass

from capvar_cli import defaults
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.graph import bare_name
from capvar_cli.graphs.store import Element, ImageStore
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.render.tables import cell


@dataclass(frozen=True)
class ContentSettings:
    group: str = "lang"
    resamples: int = defaults.RESAMPLES
    seed: int = 0


def require_two_groups(store: ImageStore) -> None:
    if len(store.groups) < 2:
        raise CapvarError(
            f"all captions have one `{store.group_field}`, so there is nothing to compare. "
            "Name another field with --group."
        )


def signed(
    kind: str,
    rows: Iterable[Record],
    store: ImageStore,
    settings: ContentSettings,
    stage: str = "",
    **more: object,
) -> list[Record]:
    text = signature(group=settings.group, **more, resamples=settings.resamples, seed=settings.seed)
    grouped = ({**row, "group_field": settings.group} for row in rows)
    return store.provenance.marked(kind, grouped, stage or kind, text)


def unit_of(row: Record) -> str:
    return "language" if row["group_field"] == "lang" else cell(row["group_field"])


def concept_name(part: str, element: Element) -> str:
    """`red car`, `man ride horse`. A second thing of one name is the same concept."""
    words = element[::-1] if part == "attributes" else element
    return " ".join(map(bare_name, words))
