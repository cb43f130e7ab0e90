"""Find each candidate's references: in the record, or in a file that is joined by image."""

from collections import defaultdict
from collections.abc import Iterable

from capvar_cli.errors import BadRecordError
from capvar_cli.records import fields, log
from capvar_cli.records.inclusion import is_usable
from capvar_cli.records.record import Record, where
from capvar_cli.text.languages import primary

# Texts by the group of references that they belong to; "" where there is only one.
Grouped = dict[str, tuple[str, ...]]


def some(names: Iterable[str]) -> str:
    listed = sorted(names)
    return ", ".join(listed[:5]) + (f" and {len(listed) - 5:,} more" if listed[5:] else "")


def own_references(record: Record) -> Grouped:
    listed = record.get("references")
    if listed is None:
        raise fields.missing_field(record, "references", "Add some, or use --references FILE.")
    texts = [
        fields.string_field({"references": text}, "references")
        for text in (listed if isinstance(listed, list) else [listed])
    ]
    if not any(map(str.strip, texts)):
        raise BadRecordError("`references` is empty, so there is nothing to score against.")
    return {"": tuple(sorted(filter(str.strip, texts)))}


class ReferenceFile:
    def __init__(self, records: Iterable[Record], by: str | None) -> None:
        self._by_image: defaultdict[str, list[tuple[str, Record]]] = defaultdict(list)
        self._used: set[str] = set()
        for record in records:
            try:
                if not is_usable(record) or not fields.text_of(record).strip():
                    log.count("references left out as empty, failed or flagged")
                    continue
                fields.language_of(record)
                group = fields.group_of(record, by) if by else ""
                self._by_image[fields.image_of(record)].append((group, record))
            except BadRecordError as error:
                log.failed(record, error)

    def find(self, candidate: Record, language: str) -> Grouped:
        image, found = fields.image_of(candidate), defaultdict(list)
        for group, reference in self._by_image.get(image, ()):
            stated = ((candidate.get(name), reference.get(name)) for name in ("kind", "pair"))
            if all(wanted == other or None in (wanted, other) for wanted, other in stated):
                found[group].append(_text_in(reference, language))
        if not found:
            raise BadRecordError(
                f"the image {image} has no reference of this `kind` and `pair`. Check that both "
                "files use the same image ids."
            )
        self._used.add(image)
        return {group: tuple(sorted(texts)) for group, texts in found.items()}

    def report_unused(self) -> None:
        if unused := self._by_image.keys() - self._used:
            log.count("images with references but no candidate", len(unused))
            log.warn(f"these images have references but no candidate: {some(unused)}.")


def _text_in(reference: Record, language: str) -> str:
    if primary(fields.language_of(reference)) == language:
        return fields.text_of(reference)
    if not fields.is_translated(reference, f"text_{language}"):
        raise BadRecordError(
            f"the reference at {where(reference)} is not in `{language}`, as this text is. "
            f"Run `capvar translate --to {language}` on the references, or leave those out."
        )
    return fields.string_field(reference, f"text_{language}")
