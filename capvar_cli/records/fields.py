"""Read a record's standard fields, with a clear error for bad ones, and say if it counts."""

import hashlib
import math
import re
from collections.abc import Iterable
from typing import Any

from capvar_cli import limits
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.record import ERROR_STAGE_FIELD, AnyRecord, Record, type_name, updated
from capvar_cli.text.english import is_foreign
from capvar_cli.text.languages import normalise_language, primary
from capvar_cli.text.plain import plain_text

ALIASES = {"text": "caption", "image": "image_id"}
_FROM_THE_TEXT = frozenset(
    "graph ungrounded quoted hedged support pos pos_words detected_lang stated verdicts".split()
)
_LARGEST_EXACT_FLOAT = 2**53
# Texts with these flags stay out of figures, unless the user asks for them.
EXCLUDING_FLAGS = frozenset(
    {"refusal", "wrong-language", "loop", "chatter", "cut-off", "fallback-model", "pivot-language"}
)
FLAGGED = "left out for their flags"
# Texts without flags may never have been checked. From this length, one loop can decide a figure.
LONG_TEXT = 600
_LOOP_WINDOW, _LOOP_REPEATS = 30, 4


def lookup(record: AnyRecord, name: str) -> Any:
    """None where it is missing, which pandas writes as NaN."""
    value = record.get(name)
    if value is None or (type(value) is float and math.isnan(value)):
        return lookup(record, ALIASES[name]) if name in ALIASES else None
    return value


def missing_field(record: AnyRecord, name: str, remedy: str = "") -> BadRecordError:
    if name in record:
        return BadRecordError(f"`{name}` is empty. {remedy or 'Fill it in, or remove the record.'}")
    own = [field for field in record if field not in ("error", ERROR_STAGE_FIELD)]
    present = ", ".join(own[:20]) or "none"
    remedy = remedy or f"Rename the right one to `{name}`."
    return BadRecordError(f"no `{name}` field (the fields are: {present}). {remedy}")


def string_field(record: AnyRecord, name: str) -> str:
    value = lookup(record, name)
    if value is None:
        raise missing_field(record, name)
    if not isinstance(value, str):
        remedy = "Write one record for each text." if isinstance(value, list) else "Make it one."
        raise BadRecordError(f"`{name}` is {type_name(value)}, not a string. {remedy}")
    if len(value) > limits.TEXT_CHARACTERS:
        raise BadRecordError(
            f"`{name}` has {len(value):,} characters, over the limit of "
            f"{limits.TEXT_CHARACTERS:,}. Split it into several records."
        )
    return value


def text_of(record: AnyRecord) -> str:
    """As it was written. Whatever analyses a text reads `plain_field` or `english_text`."""
    return string_field(record, "text")


def plain_field(record: AnyRecord, name: str = "text") -> str:
    return plain_text(string_field(record, name))


def identifier(record: AnyRecord, name: str) -> str:
    """A string or a number, as a string with all its digits: 7, 7.0 and "7" are one id."""
    value = lookup(record, name)
    if value is None or value == "":
        raise missing_field(record, name)
    if isinstance(value, float) and abs(value) >= _LARGEST_EXACT_FLOAT:
        raise BadRecordError(f"`{name}` is {value}, which has lost digits. Export it as text.")
    if isinstance(value, dict | list | bool):
        raise BadRecordError(f"`{name}` is {type_name(value)}. Make it a string or a number.")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def image_of(record: AnyRecord) -> str:
    return identifier(record, "image")


def stated_language(record: AnyRecord) -> str | None:
    if lookup(record, "lang") in (None, ""):
        return None
    return normalise_language(string_field(record, "lang"))


def language_of(record: AnyRecord) -> str:
    return stated_language(record) or "en"


def group_of(record: AnyRecord, field: str) -> str:
    if field == "lang":
        return language_of(record)
    if "," in field and field not in record:  # `lang,source` gives `zh/native`
        return "/".join(group_of(record, name.strip()) for name in field.split(","))
    value = record.get(field)
    return str(value).lower() if isinstance(value, bool) else identifier(record, field)


def resolve_group(name: str, groups: Iterable[str], group_field: str, option: str) -> str:
    groups = sorted(groups)
    try:
        group = normalise_language(name) if group_field == "lang" else name
    except BadRecordError:
        group = name
    if group not in groups:
        raise CapvarError(
            f"{option}: no usable caption has `{group_field}` {name!r}. "
            f"Choose from the groups in the data: {', '.join(groups[:60]) or 'none'}."
        )
    return group


def is_translated(record: AnyRecord, field: str = "text_en") -> bool:
    translation = lookup(record, field)
    return translation is not None and bool(str(translation).strip())


def parsed_text(record: AnyRecord) -> str:
    """The plain English of a record that is past the checks. A graph can come without a text."""
    text = lookup(record, "text_en" if is_translated(record) else "text")
    return plain_text(text) if isinstance(text, str) else ""


def english_text(record: AnyRecord) -> str:
    return plain_text(written_english(record))


def written_english(record: AnyRecord) -> str:
    """`text_en`, or `text` if that is English. Text in another language is refused."""
    if is_translated(record):
        translation = string_field(record, "text_en")
        is_copy = translation == lookup(record, "text") and primary(language_of(record)) != "en"
        if is_foreign(plain_text(translation), said_to_be_english=not is_copy):
            raise BadRecordError(
                "`text_en` is not English. Remove it, set the text's `lang`, and run "
                "`capvar translate` first."
            )
        return translation
    text = text_of(record)
    language = stated_language(record)
    if primary(language or "en") != "en" and text.strip():
        raise BadRecordError(
            f"the text is in `{language}` and has no `text_en`. Run `capvar translate` first."
        )
    if is_foreign(plain_text(text), said_to_be_english=language is not None):
        remedy = "Correct its `lang`" if language else "Set its `lang` (`en` if it is English)"
        raise BadRecordError(
            f"the text does not look English. {remedy}, and run `capvar translate` first."
        )
    return text


def text_id(record: AnyRecord) -> str:
    if lookup(record, "id") not in (None, ""):
        return identifier(record, "id")
    image = "" if lookup(record, "image") is None else image_of(record)
    content = "\0".join([image, language_of(record), text_of(record)])
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def flags_of(record: AnyRecord) -> list[str]:
    flags = lookup(record, "flags") or []
    if not isinstance(flags, list) or not all(isinstance(flag, str) for flag in flags):
        raise BadRecordError("`flags` is not a list of strings. Rename your own field `flags`.")
    return flags


def made_by_of(record: AnyRecord) -> dict[str, str]:
    made_by = lookup(record, "made_by") or {}
    if not isinstance(made_by, dict):
        raise BadRecordError("`made_by` is not an object. Rename your own field of that name.")
    return made_by


def without_analyses(record: AnyRecord) -> Record:
    """For a record that gets another text: the fields that were not worked out from the old one."""
    return {
        name: value
        for name, value in record.items()
        if name not in _FROM_THE_TEXT and not re.fullmatch(r"text_[a-z]{2,3}(_\w{2,4})*", name)
    }


def _counted(applies: bool, what: str) -> bool:
    if applies:
        log.count(what)
    return applies


def has_error(record: AnyRecord) -> bool:
    return bool(lookup(record, "error"))


def without_error(record: AnyRecord) -> Record:
    """A copy, for a stage that tries the record again."""
    copy = updated(record)
    copy.pop("error", None)
    copy.pop(ERROR_STAGE_FIELD, None)
    return copy


def has_failed(record: AnyRecord) -> bool:
    return _counted(has_error(record), log.EARLIER_ERRORS)


def is_bare_image(record: AnyRecord) -> bool:
    """The record that `extract` writes for an image without any text, so that audits see it."""
    is_bare = "alt_status" in record and lookup(record, "kind") is lookup(record, "text") is None
    return _counted(is_bare, "images without text")


def is_excluded(record: AnyRecord) -> bool:
    return _counted(not EXCLUDING_FLAGS.isdisjoint(flags_of(record)), FLAGGED)


def is_included(record: AnyRecord, keep_flagged: bool = False) -> bool:
    if has_failed(record) or is_bare_image(record):
        return False
    return keep_flagged or not is_excluded(record)


def is_usable(record: AnyRecord, keep_flagged: bool = False) -> bool:
    """As `is_included`, for a record that is counted elsewhere."""
    with log.muted():
        return is_included(record, keep_flagged)


def is_long_loop(record: AnyRecord) -> bool:
    """A long text that says the same four times over. Figures leave it out, as if flagged."""
    for text in (lookup(record, "text"), record.get("text_en")):
        if isinstance(text, str) and len(text) >= LONG_TEXT:
            windows = {text[at : at + _LOOP_WINDOW] for at in range(len(text))}
            if len(text) > _LOOP_REPEATS * len(windows):
                log.count("left out for looping")
                return True
    return False
