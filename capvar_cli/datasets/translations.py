"""`import --translated-from`: tie each translation to its original, by `id` and `derived_from`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.fields import has_error, text_id
from capvar_cli.records.record import Record, where

_NUMBERING = re.compile(r"(?:.*[ _-])?(?:id|n|no|nr|num|number|idx|index)", re.IGNORECASE)


def _originals_of(texts: list[Record], originals: list[Record]) -> list[Record | None]:
    """By a column such as `caption_id` if the two share its values, or else by their order."""
    for name in filter(_NUMBERING.fullmatch, texts[0]):
        numbered = {str(original[name]): original for original in originals if name in original}
        found = [numbered.get(str(text.get(name))) for text in texts]
        if len(numbered) == len(originals) and any(found):
            return found
    if len(originals) == len(texts):
        return [*originals]
    return [originals[0] if len(originals) == 1 else None for _ in texts]


def linked(records: Iterable[Record], language: str) -> Iterator[Record]:
    """Within a row that has several languages, and else within an image. Holds all in memory."""
    records = list(records)
    texts = [record for record in records if "text" in record and not has_error(record)]
    if not any(text.get("lang") == language for text in texts):
        raise CapvarError(
            f"--translated-from: no text has the `lang` {language}. Import the originals in the "
            "same run, with a column for each language or one called `lang`."
        )
    is_wide = len({(where(t), t.get("lang")) for t in texts}) > len(set(map(where, texts)))
    originals, translations = defaultdict(list), defaultdict(list)
    for text in texts:
        if "id" in text:  # which a text can share with its translations
            text["row_id"] = text.pop("id")
        text["id"] = text_id(text)
        scope = text.get("image"), where(text) if is_wide else None
        if text.get("lang") == language:
            originals[scope].append(text)
        else:
            translations[scope, text.get("lang"), str(text.get("source"))].append(text)
    for (scope, _, _), group in translations.items():
        for text, original in zip(group, _originals_of(group, originals[scope]), strict=True):
            text["derived_from"] = original["id"] if original and original["text"] else None
    for record in records:
        if record.get("derived_from", "") is None and record["text"]:
            remedy = "Give each its original, in one order or with a shared `caption_id`."
            error = BadRecordError(f"no `{language}` text is plainly this one's original. {remedy}")
            yield from log.failed(record, error)
        elif record.get("text") != "":  # an empty cell only kept the others' places
            yield record
