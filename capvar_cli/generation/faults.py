"""Flag what is wrong with a text: a model's answer as it arrives, or any text in `check`."""

import hashlib
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NotRequired, TypedDict, cast

import langcodes

from capvar_cli import errors
from capvar_cli.engine.engines import Engine
from capvar_cli.engine.stage import Stage, run_on
from capvar_cli.errors import BadRecordError, UsageError
from capvar_cli.records import fields, log, spool
from capvar_cli.records.kinds import TextRecord, require_kind
from capvar_cli.records.record import Record, updated, where
from capvar_cli.records.signatures import signature
from capvar_cli.records.streams import Expanded, Shard
from capvar_cli.text.detection import detect_language, other_language
from capvar_cli.text.english import is_foreign
from capvar_cli.text.languages import primary
from capvar_cli.text.plain import THOUGHT_START, after_reasoning, plain_text

LENGTH_RATIO, LENGTH_SLACK = 3, 12
NAMED_GROUPS = 40  # in the closing line
LONG_TEXT = 400  # letters
# A long text loops where less than this share of its runs of so many letters is new.
NEW_SHARE, RUN = 0.65, 40
# Many people end a short caption without a full stop, even after an earlier sentence.
SHORTEST_CUT_TEXT = 240  # letters

REFUSAL_WORDS = Path(__file__).parents[1] / "data" / "refusal_words.toml"
# A caption speaks of the picture, and a refusal of the speaker or of the request. It has a
# sentence near its start with all the parts of one of these, in any words and any order.
_REFUSALS = (
    ("speaker", "denial", "picture"),
    ("speaker", "denial", "task"),
    ("speaker", "denial", "arrival"),
    ("unable", "seeing", "picture"),
    ("unable", "task"),
    ("text_only",),
    ("denial", "arrival", "picture"),
    ("plea", "arrival", "picture"),
    ("apology", "denial"),
)
# Writing in the picture that is reported without double quotes.
_REPORTED = re.compile(
    r"(?<!\w)'.*?'(?!\w)|\b(?:say(?:s|ing)|reads|stat(?:es|ing)|asking|error because)\b.*"
)
_PREAMBLE = re.compile(
    r"(?:(?:sure|certainly|of course|okay)[!,.]\s*)?"
    r"(?:here(?:'s| is| are) [^:\n]{0,60}(?:translation|caption|description|alt[ -]text)"
    r"[^:\n]{0,40}"
    r"|\**(?:the )?(?:\w+ )?(?:translation|caption|description|alt[ -]text)(?: is)?\**):\**\s*",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"(?:\n|(?<=[.!?\"])\s)\s{0,20}[(\[*]{0,5}"
    r"(?:(?:translator's )?(?:note|explanation|alternatively)\b\**[:,]"
    r"|(?:please )?let me know (?:if|whether)|(?:I )?hope (?:this|that) helps|would you like me to"
    r"|feel free to ask|is there anything else|if you have any (?:\w+ ){0,2}questions).*",
    re.IGNORECASE | re.DOTALL,
)
_QUOTED = re.compile(r"[\"“„«「]([^\"“”„«»「」]+)[\"”“»」]")
# Four times a short run, or three times a phrase.
_LOOP = re.compile(r"(.{2,12}?)\1{3,}|(.{13,120}?)\2{2,}")
_STUTTER = re.compile(r" (\w\w+ (?:\w+ ){0,3}?)\1{5}")
_QUOTATION = re.compile(r'"[^"\n]*"|[“„][^“”\n]*[”“]|«[^«»\n]*»|「[^「」\n]*」')
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_SYLLABLES, _IDEOGRAPHS = re.compile("[\u3040-\ud7af]"), re.compile("[\u3400-\u9fff]")
# Only words that cannot end a sentence. Prepositions can: "a plate with cake on".
_DANGLING = {
    "en": "a an the and or but its their whose than",
    "de": "eine einem einen einer eines der dem den des und oder",
    "fr": "une le la les des du et ou",
    "es": "un una el los las del y con",
    "pt": "um uma os do da e com",
    "it": "un una il gli della e con",
    "nl": "een de het en",
}
_CLOSED = re.compile(r"[.!?…。！？؟।][\W_]*$|[)\]}\"”»」*`|]$")
_SENTENCE_END = re.compile(r"\w\w[.!?][\"”*)]*\s|[。！？]")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)])\s")
_LETTER, _OTHER_SCRIPT = re.compile(r"[^\W\d_]"), re.compile("[\u0370-\u1cff\u3040-\ud7af]")
_TEMPLATE_MARKS = re.compile(
    r"<\|\w+\|>|</s>|<(?:end_of_\w+|eos|pad|unk|/?answer)>|\[/?INST\]|(?:^|\n)(?i:assistant)[:\n]"
    r"|\bASSISTANT:"
)
Checked = tuple[str, list[str], str | None]  # a text, its flags, and its language if unexpected


class Reply(TypedDict):
    """A model's answer as it came. This is what the cache keeps."""

    text: str
    cut_off: NotRequired[bool]
    refused: NotRequired[bool]
    dropped: NotRequired[list[str]]  # parameters that the server would not take
    had_room: NotRequired[bool]  # it was asked for with room to reason


def without_chatter(text: str, source: str = "") -> str:
    """What the source has itself is content, even if it looks like a label or a note."""
    if ":" not in source and "\uff1a" not in source:
        if (preamble := _PREAMBLE.match(text)) and text[preamble.end() :]:
            text = text[preamble.end() :]
        text = _NOTE.sub("", text)
    # A source is sent as one line, so a translation's second paragraph is commentary.
    paragraphs = re.split(r"\n\s*\n", text)
    if source and len(paragraphs) > 1:
        text = paragraphs[paragraphs[0].endswith(":")]
    return text.strip()


@cache
def _refusal_words() -> dict[str, dict[str, re.Pattern[str]]]:
    languages = tomllib.loads(REFUSAL_WORDS.read_text(encoding="utf-8"))
    for language, words in languages.items():
        start = "" if language in ("ja", "zh", "ko") else r"\b"
        words.update({part: re.compile(start + words[part], re.IGNORECASE) for part in words})
    return languages


def is_refusal(text: str, language: str = "en") -> bool:
    """Whether it opens by saying that the speaker cannot see, got nothing, or will not help."""
    # A sign that says "I cannot help" is content.
    opening = _QUOTATION.sub("", after_reasoning(text))[:250].replace("\u2019", "'")
    sentences = re.split(r"(?<=[.!?])\s+|[。！？\n]", _REPORTED.sub("", opening).strip())
    # A refusal comes in the language asked for or in English. Text without `lang` can be in any.
    is_unknown = primary(language) == "en" and is_foreign(opening)
    return any(
        all(words[part].search(said) for part in parts)
        for code, words in _refusal_words().items()
        if is_unknown or code in ("en", primary(language))
        for said in (words["scene"].sub("", sentence) for sentence in sentences)
        for parts in _REFUSALS
    )


def has_loop(text: str) -> bool:
    """A short text repeats a run. A long one ends in one, stutters, or has little that is new."""
    letters = _NOT_LETTERS.sub(" ", text.lower() + " ")
    if len(letters) < LONG_TEXT:
        return any(len(match[0]) > 11 for match in _LOOP.finditer(letters))
    # Three like rows of a table are no loop, unless the text ends in them.
    backwards = letters[-2:-1500:-1]
    runs = {letters[at : at + RUN] for at in range(len(letters) - RUN)}
    sentences = Counter(part.strip() for part in re.split(r"[.!?。]", text) if len(part) > 25)
    return (
        any((match := _LOOP.match(backwards, at)) and len(match[0]) > 11 for at in (0, 20))
        or bool(_STUTTER.search(letters))
        or max(sentences.values(), default=0) > 2
        or len(runs) < NEW_SHARE * (len(letters) - RUN)
    )


def latin_length(text: str) -> float:
    """About how many Latin letters say the same."""
    return len(text) + len(_SYLLABLES.findall(text)) + len(_IDEOGRAPHS.findall(text))


def is_empty(text: str) -> bool:
    return not any(map(str.isalnum, text))


def has_chatter(text: str) -> bool:
    return without_chatter(after_reasoning(text)) != text or bool(_TEMPLATE_MARKS.search(text))


def is_cut_off(text: str, language: str) -> bool:
    """It ends on a word that needs another, or lacks the full stop that its sentences have."""
    if is_empty(text) or _CLOSED.search(text[-20:]):
        return False
    *earlier, last = text.splitlines()
    words = last.split()
    if len(words) > 2 and words[-1] in _DANGLING.get(primary(language), "").split():
        return True
    if earlier and _LIST_ITEM.match(earlier[-1]) and not _CLOSED.search(earlier[-1][-20:]):
        return False  # a list whose items have no full stops
    return latin_length(text) > SHORTEST_CUT_TEXT and bool(_SENTENCE_END.search(text))


@lru_cache(maxsize=256)
def _script(language: str) -> str:
    script = str(langcodes.Language.get(language).maximize().script)
    return "Hani" if script in ("Hans", "Hant", "Jpan") else script


def unexpected_language(text: str, language: str | None) -> str | None:
    """What the text is in, if that is plainly not `language`. Writing that it quotes is not its."""
    if language is None or primary(language) == "en":
        if not is_foreign(text, said_to_be_english=language is not None):
            return None
        return "und" if (named := detect_language(text)) in (None, "en") else named
    own = _QUOTATION.sub("", text)
    own = (own if any(map(str.isalpha, own)) else text)[:1000]
    not_latin = "" if own.isascii() else "".join(_OTHER_SCRIPT.findall(own))
    share = len(not_latin) / max(1, len(_LETTER.findall(own))) if not_latin else 0
    if share > 0.1 and (named := detect_language(not_latin)):
        if _script(named) == _script(language):
            own = re.sub("[A-Za-z]+", "", own)  # names and brands keep their Latin letters
        elif share > 0.5 and _script(language) == "Latn":
            return named
    is_one_word = not not_latin and len(own.split()) < 2
    if is_one_word or not (rival := other_language(own, language)):
        return None
    # The few rivals tell that it is wrong, and all languages which one it is.
    named = detect_language(own)
    return rival if named in (None, primary(language)) else named


FAULTS: dict[str, Callable[[str, str], bool]] = {
    "empty": lambda text, _: is_empty(text),
    "refusal": is_refusal,
    "loop": lambda text, _: has_loop(text),
    "chatter": lambda text, _: has_chatter(text),
    "cut-off": is_cut_off,
}
WRONG_LANGUAGE, DUPLICATE, STRAY = "wrong-language", "duplicate", "stray"
CHECKS = (*FAULTS, WRONG_LANGUAGE, DUPLICATE, STRAY)
Task = tuple[str, str | None]  # a text, and its language if that is stated


def clean(reply: Reply, source: str) -> tuple[str, list[str]]:
    """The answer alone, and its flags. `source` is what it translates, or empty."""
    whole = after_reasoning(reply["text"])
    if not whole and (reply.get("cut_off") or THOUGHT_START.search(reply["text"])):
        raise BadRecordError(
            "the model gave no answer within the token limit, which counts its reasoning too. "
            "Raise --max-tokens."
        )
    if reply.get("refused") or (is_refusal(whole) and not is_refusal(source)):
        return " ".join(whole.split()), ["refusal"]
    text = without_chatter(whole, source)
    if (quoted := _QUOTED.fullmatch(text)) and not _QUOTED.fullmatch(source):
        text = quoted[1]
    if not text.strip():
        raise BadRecordError("the model's answer is empty. Try another model.")
    shorter, longer = sorted((latin_length(text), latin_length(source)))
    faults = {
        "chatter": _TEMPLATE_MARKS.search(text) and not _TEMPLATE_MARKS.search(source),
        "cut-off": reply.get("cut_off"),
        "loop": has_loop(text) and not has_loop(source),
        "length-ratio": source and longer > LENGTH_RATIO * shorter + LENGTH_SLACK,
    }
    line = " ".join(text.split())
    if plain_text(line).split() == plain_text(text).split():  # or its lines make a list
        text = line
    return text, [flag for flag, is_found in faults.items() if is_found]


def check(reply: Reply, language: str, source: str = "", source_language: str = "en") -> Checked:
    text, flags = clean(reply, source)
    detected = other_language(text, language, source_language)
    if detected and "refusal" not in flags:
        flags.append(WRONG_LANGUAGE)
    return text, flags, detected


def _text(record: Record) -> str:
    """A table's empty cell is null or NaN."""
    is_null = fields.lookup(record, "text") is None and ("text" in record or "caption" in record)
    return "" if is_null else fields.text_of(record).strip()


class CheckStage(Stage[Task]):
    name, batch_size = "check", 1024

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted = wanted
        self._signature = signature(only=None if len(wanted) == len(CHECKS) else ",".join(wanted))

    def retries(self, stage: str | None) -> bool:
        return stage == self.name  # checking mends nothing else

    def task(self, record: Record) -> Task:
        require_kind(record, "text")
        return _text(record), fields.stated_language(record)

    def signature(self, task: Task, result: Record) -> str:
        return self._signature

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Record]]:
        return ((task, self._findings(*task)) for task in tasks)

    def _findings(self, text: str, language: str | None) -> Record:
        plain = plain_text(text)
        # Plain text has no tokens left, and gives a list's last item a full stop.
        read = {"chatter": text, "cut-off": text if text[-1:].isalnum() else plain}
        wanted = (name for name in FAULTS if name in self._wanted)
        flags = [name for name in wanted if FAULTS[name](read.get(name, plain), language or "en")]
        is_judged = WRONG_LANGUAGE in self._wanted and not {"empty", "refusal"} & {*flags}
        if is_judged and (detected := unexpected_language(plain, language)):
            return {"flags": [*flags, WRONG_LANGUAGE], "detected_lang": detected}
        return {"flags": flags}


def _is_duplicate(record: Record, seen: spool.DiskMap) -> bool:
    """Two sources that agree are no duplicates: dropping one's text would bias a comparison."""
    text = plain_text(_text(record))
    words = unicodedata.normalize("NFKC", text).casefold().rstrip(".。 ").split()
    image = fields.lookup(record, "image")
    setting = [
        str(image).removesuffix(".0") if isinstance(image, float) else str(image),
        fields.language_of(record),
        *(record.get(name) for name in ("source", "kind", "pair")),
    ]
    key = hashlib.blake2b(repr([setting, words]).encode(), digest_size=12).digest()
    return bool(words) and not seen.add(key)


def _without_stale_flags(record: Record, wanted: Collection[str]) -> Record:
    """A text may have been mended since an earlier check."""
    with suppress(BadRecordError):  # the stage meets the same fault, and reports it
        stages = fields.made_by_of(record).keys() if record.get("flags") else set()
        # A generator's flags can say what no text shows, such as that the token limit was reached.
        is_generated = not stages.isdisjoint({"caption", "translate", "fuse"})
        if (is_generated or "check" in stages) and not record.get("error"):
            stale = {DUPLICATE, STRAY, "chatter"} if is_generated else CHECKS
            flags = [f for f in fields.flags_of(record) if not (f in stale and f in wanted)]
            record = updated(record, flags=flags)
            if WRONG_LANGUAGE not in flags:
                record.pop("detected_lang", None)
    return record


def _group(record: Record, by: Sequence[str], named: set[str]) -> str:
    """Its name in the closing line. `named` are the groups that have one."""
    stated = {**record, "lang": fields.stated_language(record)}
    values = (fields.lookup(stated, name) for name in by)
    group = " ".join(str(value)[:60] for value in values if value not in (None, ""))
    if len(named) < NAMED_GROUPS:
        named.add(group)
    return group if group in named else "other groups"


def _count(record: Record, flags: Sequence[str], group: str) -> None:
    log.count("flagged")
    for flag in flags:
        log.count(f"{flag} in {group}" if group else flag)
    if WRONG_LANGUAGE in flags and not fields.stated_language(record):
        log.warn(
            f"{where(record)}: this has no `lang`, so it should be English, and is not. "
            "Give `capvar import` its --lang.",
            kind="no language",
        )


def _with_strays(
    records: Iterable[Record],
    checked: Callable[[Iterable[Record]], Iterator[Record]],
    by: Sequence[str],
    use_cache: bool,
) -> Iterator[Record]:
    """The `checked` records. From the first that can be compared, they wait for the input's end."""
    from capvar_cli.graphs.strays import StrayFinder, about_groups

    def as_rival(record: Record) -> list[Record]:
        finder.add(record, is_wanted=False)  # from every shard, so that all judge alike
        return [record]

    def is_whole(record: Record) -> bool:
        return fields.is_usable(record) and not is_empty(_text(record))

    def judged(record: Record) -> Record:
        if is_whole(record) and finder.is_stray(record, _group(record, by, named)):
            record["flags"] = [*dict.fromkeys([*fields.flags_of(record), STRAY])]
        return record

    named: set[str] = set()
    with spool.scratch_database() as database, spool.Spool() as waiting:
        finder, is_waiting = StrayFinder(database, use_cache), False
        try:
            for record in checked(Expanded(records, as_rival)):
                is_waiting |= is_whole(record) and finder.add(record)
                if is_waiting:
                    waiting.add(record)
                else:
                    yield judged(record)
            finder.find()
        except errors.ModelUnavailableError as error:
            log.warn(f"no text is checked for strays: {error}")
        except errors.CapvarError:  # what was read before a fault is not lost
            yield from waiting
            raise
        yield from map(judged, waiting)
    if shares := finder.groups():
        log.warn(about_groups(shares))


def wanted_checks(only: Sequence[str], keep_strays: bool, may_be_endless: bool) -> list[str]:
    for name in only:
        errors.check_choice(name, CHECKS, "--only")
    if keep_strays and STRAY in only:
        raise UsageError("--only stray looks for strays, and --keep-strays does not. Give one.")
    if may_be_endless and not (only or keep_strays):
        log.warn("a streamed iterator is not checked for strays. For that, give a list or a file.")
        keep_strays = True
    wanted = [name for name in CHECKS if name in only or not only]
    return [name for name in wanted if name != STRAY] if keep_strays else wanted


def check_texts(
    records: Iterable[Record],
    wanted: Sequence[str],
    by: Sequence[str],
    drop: bool,
    shard: Shard,
    engine: Engine,
    use_cache: bool,
) -> Iterator[TextRecord]:
    def checked(records: Iterable[Record]) -> Iterator[Record]:
        fresh = Expanded(shard.of(records), lambda record: [_without_stale_flags(record, wanted)])
        return run_on(engine, partial(CheckStage, wanted), fresh)

    named: set[str] = set()
    done = _with_strays(records, checked, by, use_cache) if STRAY in wanted else checked(records)
    with spool.disk_map() as seen:
        for record in done:
            if fields.is_usable(record, keep_flagged=True):
                if DUPLICATE in wanted and _is_duplicate(record, seen):
                    record["flags"] = [*fields.flags_of(record), DUPLICATE]
                if found := [flag for flag in fields.flags_of(record) if flag in wanted]:
                    _count(record, found, _group(record, by, named))
                    if drop:
                        log.count("dropped")
                        continue
            yield cast(TextRecord, record)
