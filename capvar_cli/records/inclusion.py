"""Which records count in a figure. Each check reports what it leaves out."""

from capvar_cli.records import log
from capvar_cli.records.fields import flags_of, lookup
from capvar_cli.records.log import EARLIER_ERRORS
from capvar_cli.records.record import AnyRecord

# Texts with these flags stay out of figures, unless the user asks for them.
EXCLUDING_FLAGS = frozenset(
    {"refusal", "wrong-language", "loop", "chatter", "cut-off", "fallback-model", "pivot-language"}
)
FLAGGED = "left out for their flags"
# Texts without flags may never have been checked. From this length, one loop can decide a figure.
LONG_TEXT = 600
_LOOP_WINDOW, _LOOP_REPEATS = 30, 4


def _counted(applies: bool, what: str) -> bool:
    if applies:
        log.count(what)
    return applies


def has_error(record: AnyRecord) -> bool:
    return bool(lookup(record, "error"))


def has_failed(record: AnyRecord) -> bool:
    return _counted(has_error(record), EARLIER_ERRORS)


def is_bare_image(record: AnyRecord) -> bool:
    """The record that `extract` writes for an image without any text, so that audits see it."""
    is_bare = "alt_status" in record and lookup(record, "kind") is lookup(record, "text") is None
    return _counted(is_bare, "images without text")


def is_excluded(record: AnyRecord) -> bool:
    return _counted(not EXCLUDING_FLAGS.isdisjoint(flags_of(record)), FLAGGED)


def is_included(record: AnyRecord, keep_flagged: bool = False) -> bool:
    """A text that has no error, and no flag that rules it out."""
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
