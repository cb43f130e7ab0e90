"""The three designs: what participants read, in each language, and which answers each takes."""

import json
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capvar_cli.errors import BadRecordError, UsageError
from capvar_cli.limits import ANSWER_CHARACTERS
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.text.detection import other_language
from capvar_cli.text.languages import language_name, language_option, normalise_language, primary
from capvar_cli.text.words import words_of

DESIGNS = ("captioning", "translation", "purpose")
CATEGORIES = (
    "objects animals_and_humans attributes activities spatial_relations counting food materials "
    "shapes locations colours"
).split()
CONDITIONS = "original-description original-caption generated-description generated-caption".split()
QUESTIONS = ("imagine", "learn")
SURVEY = ("native_speaker", "did_correctly")
CHECK = "attention-check"
CHECKS = 2
SKIPPED = {"skipped": True}  # stands for the answer to a trial whose image is missing

LONGEST_TAG = 35
SHIPPED_TEXTS = Path(__file__).parents[1] / "data" / "study_texts.json"
# A translation or a stored study may lack these, which are then capvar's own.
OPTIONAL = (
    "finished under_way resume_code resume_note wrong_code skipped answered unknown_link not_saved "
    "wrong_language"
).split()
_RIGHT_TO_LEFT = frozenset("ar ckb dv fa he ps sd ug ur yi".split())
# Names and signs are often in Latin letters, whose words are several times as long.
LEAST_OWN_LETTERS = 0.25
LEAST_OF_THE_INSTRUCTIONS = 0.2
_ONE_SYSTEM = dict.fromkeys(("HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"), "CJK")

Texts = dict[str, Any]  # of one language, by name; `lang` is the language that they are in


def direction_of(language: str) -> str:
    return "rtl" if primary(language) in _RIGHT_TO_LEFT else "ltr"


def matching_language(asked: str, offered: Collection[str]) -> str | None:
    """The one that a link's `lang` means, such as `ja` for `ja-JP`."""
    try:
        tag = normalise_language(asked[:LONGEST_TAG])
    except BadRecordError:
        return None
    near = [other for other in offered if primary(other) == primary(tag)]
    return tag if tag in offered else near[0] if len(near) == 1 else None


def _read_texts(file: Path) -> dict[str, dict[str, Texts]]:
    """By language, and then by part: `common`, or a design."""
    try:
        content = json.loads(file.read_bytes())
        return {language_option(tag, str(file)): {**parts} for tag, parts in content.items()}
    except (ValueError, AttributeError, TypeError) as error:
        raise UsageError(f"--texts {file}: {error}. Give it the form of {SHIPPED_TEXTS}.") from None


def _own_texts(file: Path) -> dict[str, dict[str, Texts]]:
    """A text under a key that no page reads would leave the stock one in its place."""
    english, given = _read_texts(SHIPPED_TEXTS)["en"], _read_texts(file)
    anywhere = {name: text for texts in english.values() for name, text in texts.items()}
    for tag, parts in given.items():
        for part, texts in parts.items():
            if part not in english or not isinstance(texts, dict):
                places = ", ".join(f"`{tag}.{name}`" for name in english)
                raise UsageError(f"--texts: `{tag}.{part}` is not read. Put texts inside {places}.")
            known = anywhere if part == "common" else english["common"] | english[part]
            for name, text in texts.items():
                if name not in known or type(text) is not type(known[name]):
                    fault = f"`{tag}.{part}.{name}` is unknown or of another type"
                    raise UsageError(f"--texts: {fault}. See {SHIPPED_TEXTS}.")
    return given


def _of_design(texts: dict[str, dict[str, Texts]], design: str, language: str) -> Texts:
    found: Texts = {}
    for tag in (primary(language), language):
        found |= texts.get(tag, {}).get("common", {}) | texts.get(tag, {}).get(design, {})
    return found


def completed(design: str, wording: Texts) -> Texts:
    shipped = _read_texts(SHIPPED_TEXTS)
    english, own = (_of_design(shipped, design, tag) for tag in ("en", wording["lang"]))
    return english | own | wording


def load_texts(design: str, language: str, file: Path | None) -> Texts:
    """People write captions in a wholly translated page. Raters know English, which fills gaps."""
    shipped, given = _read_texts(SHIPPED_TEXTS), _own_texts(file) if file else {}
    english, own = _of_design(shipped, design, "en"), _of_design(given, design, language)
    page_language = language if design == "captioning" or "instructions" in own else "en"
    if design != "captioning":
        own = _of_design(given, design, "en") | own
    has_consent = any("consent" in texts for parts in given.values() for texts in parts.values())
    if has_consent and "consent" not in own:
        raise UsageError(
            f"--texts has a consent text, but none for `{language}`, whose participants would see "
            f"the stock one. Add `{language}.common.consent`."
        )
    if design != "captioning":
        wording = english | own | {"lang": page_language}
        if design == "purpose":
            name = language_name(primary(language))
            wording["native_speaker"] = filled(wording["native_speaker"], language=name)
        return wording
    wording = _of_design(shipped, design, language) | own
    if lacking := [name for name in english if name not in (*wording, *OPTIONAL)]:
        raise UsageError(
            f"`{language}` has no text for {', '.join(lacking)}. Translate {SHIPPED_TEXTS}, and "
            "give it with --texts."
        )
    if lacking := [name for name in OPTIONAL if name not in wording]:
        log.warn(f"`{language}` has no text for {', '.join(lacking)}: those are English.")
    is_attainable = 0 < wording["shortest"] < ANSWER_CHARACTERS // 5
    if wording["unit"] not in ("words", "characters") or not is_attainable:
        raise UsageError("--texts: `unit` is words or characters, and `shortest` is 1 to 199.")
    return wording | {"lang": language}


def _script_shares(text: str) -> dict[str, float]:
    letters = filter(str.isalpha, unicodedata.normalize("NFKC", text))
    names = (unicodedata.name(letter, "?").split()[0] for letter in letters)
    counts = Counter(_ONE_SYSTEM.get(name, name) for name in names)
    return {name: count / counts.total() for name, count in counts.items()}


def is_in_language(text: str, texts: Texts) -> bool:
    """The script is that of the instructions. Only a plain mistake counts, since it is refused."""
    asked, written = _script_shares(texts["instructions"]), _script_shares(text)
    own = [name for name, share in asked.items() if share >= LEAST_OF_THE_INSTRUCTIONS]
    if own and sum(written.get(name, 0) for name in own) < LEAST_OWN_LETTERS:
        return False
    language = primary(texts["lang"])
    if language == "ja":
        return other_language(text, language) != "zh"
    return language == "en" or own != ["LATIN"] or other_language(text, language) != "en"


class RefusedAnswerError(Exception):
    """Its message is for the participant, in their language."""


def question_order(number: int) -> tuple[str, ...]:
    """Participants arrive in no planned order, so taking turns is both random and balanced."""
    return QUESTIONS if number % 2 else QUESTIONS[::-1]


def filled(text: str, **values: object) -> str:
    for name, value in values.items():
        text = text.replace(f"{{{name}}}", str(value))
    return text


@dataclass
class Form:
    """What a participant sent. The method with its page's name gives the answer, or refuses it."""

    sent: Mapping[str, str]
    texts: Texts

    def _require(self, holds: bool, text: str = "incomplete", **values: object) -> None:
        if not holds:
            raise RefusedAnswerError(filled(self.texts[text], **values))

    def _choice(self, name: str, *choices: str) -> str:
        self._require(self.sent.get(name) in choices)
        return self.sent[name]

    def _writing(self, name: str) -> str:
        text = " ".join(self.sent.get(name, "").replace("\0", "").split())
        self._require(len(text) <= ANSWER_CHARACTERS, "too_long", count=ANSWER_CHARACTERS)
        return text

    def captioning(self) -> Record:
        text, texts = self._writing("text"), self.texts
        characters = text.replace(" ", "")
        letters = sum(unicodedata.category(one)[0] in "LM" for one in characters)  # M: vowel signs
        if letters:
            self._require(is_in_language(text, texts), "wrong_language", language=texts["name"])
        length = len(words_of(text) if texts["unit"] == "words" else characters)
        is_enough = length >= texts["shortest"] and letters >= len(characters) / 2
        self._require(is_enough, "too_short", count=texts["shortest"])
        return {"text": text}

    def translation(self) -> Record:
        rating = int(self._choice("rating", *"12345"))
        marks = {f"category_{c}": self._choice(c, "good", "missed", "na") for c in CATEGORIES}
        return {"rating": rating, **marks, "comment": self._writing("comment")}

    def purpose(self) -> Record:
        is_unrelated = "unrelated" in self.sent
        try:
            values = {q: float(self.sent.get(q, 0 if is_unrelated else "")) for q in QUESTIONS}
        except ValueError:
            raise RefusedAnswerError(self.texts["incomplete"]) from None
        self._require(all(0 <= value <= 1 for value in values.values()))
        return {**(dict.fromkeys(values) if is_unrelated else values), "unrelated": is_unrelated}

    def survey(self) -> Record:
        return {name: self._choice(name, "yes", "no") == "yes" for name in SURVEY}
