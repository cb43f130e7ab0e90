"""Whether a text is English, by its script and by how many of its words English has.

A dictionary needs no model of the other language, so this holds for all of them.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

from capvar_cli.text import wordnet

# WordNet has no grammatical words. Other languages have these too, so they tell little.
_SHARED_WORDS = frozenset(
    "a i an in on at to by is as so no do me we he her was for also etc".split()
)
_GRAMMATICAL_WORDS = frozenset(
    "the and of with are from its his their them they she him it you your our my this that these "
    "those there here where which who whose what when how why while or but if than then not be "
    "been were has have had does did can could would should some any each every both another "
    "into onto upon near over under above below behind beside between among amongst across along "
    "around through toward towards against during before after within without atop beneath up "
    "underneath alongside amid amidst since until via very too together something someone "
    "circa".split()
)
# They also stand inside names, as in `Rio de Janeiro` and `Frankfurt am Main`.
_NAME_PARTICLES = frozenset(
    "de del della delle dei degli di du des da das do dos la le les los las el il al y e en et d l "
    "van von der den ter am sur bin ibn".split()
)
# Other languages' commonest words. WordNet lists many of them as abbreviations.
_FOREIGN_WORDS = _NAME_PARTICLES | frozenset(
    "ein eine einer einem einen eines die dem und mit auf im ist zwei vor un une avec dans est "
    "deux au aux una uno con sobre che sul nel um uma com em een het op met och med på og ja na "
    "se ve bir yang dan".split()
)
_LATIN_LETTERS = "a-zA-Z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02ff\u1e00-\u1eff"
_LATIN = re.compile(f"[{_LATIN_LETTERS}]+")
# Not the letters of `3d` or `60mm`.
_WORD = re.compile(rf"(?<![\d{_LATIN_LETTERS}]){_LATIN.pattern}|[^\W\d_{_LATIN_LETTERS}]+")
# The accents that English keeps, as in `café` and `piñata`.
_BORROWED_ACCENTS = str.maketrans("éèêïçñ", "eeeicn")
# Writing in the picture and glosses can be in any language. So can addresses and file names.
_ASIDE = re.compile(
    r'["“„«「][^"“”«»「」]{1,300}["”“»」]|\([^()]{1,300}\)|(?<!\w)[\'‘][^\'‘’]{1,300}[\'’](?!\w)'
    r"|(?<!\S)\S{0,200}(?:://|@|_|\.[a-z]{3,4}\b)\S*"
)
# The name of a species looks like two foreign words: `Passer domesticus`.
_SPECIES = re.compile(
    r"\b[A-Z][a-z]+ [a-z]{2,}(?:us|um|is|ii|ae|ens|ans|oides|[aiuyo][clnst]l?a)\b(?! [a-z]{4})"
)
# A text is judged by its start, which bounds the time.
_JUDGED_CHARACTERS = 2000
# What a word counts for that may be a name, or short enough to be in any dictionary.
_WEAK = 0.4
_FOREIGN_GRAMMAR = -1.2


@lru_cache(maxsize=1 << 16)
def _is_listed(word: str) -> bool:
    """Whether WordNet has a lower-case word, in any inflection."""
    word = word.translate(_BORROWED_ACCENTS)
    stem = re.sub("(?<=....)(?:ly|er|est)$", "", word)
    return len(word) > 2 and (wordnet.is_listed(word) or bool(wordnet.senses(stem, "adj")))


def _weight(word: str, is_name: bool, is_before_name: bool) -> float:
    """How much a lower-case word speaks for English, or if negative against it."""
    if word in _GRAMMATICAL_WORDS:
        return _WEAK if is_name else 1.5
    if word in _SHARED_WORDS:
        return _WEAK
    if word in _FOREIGN_WORDS:
        return -_WEAK / 2 if is_before_name and word in _NAME_PARTICLES else _FOREIGN_GRAMMAR
    if not _LATIN.fullmatch(word):
        return -max(1, len(word) / 4)  # some scripts have no spaces
    if _is_listed(word):
        if not word.isascii():
            return 0
        return _WEAK if is_name or len(word) < 4 else 0.8
    if len(word) == 1:
        return 0
    against = _WEAK if is_name else 1
    return -against if word.isascii() else -1.25 * against


def _balance(words: list[str]) -> float:
    """About how many more of the words speak for English than against it."""
    lowered = [word.lower() for word in words]
    is_name = [word != lower for word, lower in zip(words, lowered, strict=True)]
    if len(words) > 1 and words[0].istitle() and not is_name[1] and words[1] not in _NAME_PARTICLES:
        is_name[0] = False  # a sentence starts with a capital anyway
    weights = list(map(_weight, lowered, is_name, [*is_name[1:], False]))
    foreign = [weight for weight in weights if weight == _FOREIGN_GRAMMAR]
    if not _GRAMMATICAL_WORDS.isdisjoint(words):
        if not foreign:  # then capitals are those of names, and not of German nouns
            return sum(weight for weight, name in zip(weights, is_name, strict=True) if not name)
    elif len(foreign) > 1 or weights[:1] == [_FOREIGN_GRAMMAR]:
        # Its other words can all be English too, as in `le pain sort du four`.
        return sum(weights) + sum(foreign)
    is_title = all(word[0].isupper() or word in _NAME_PARTICLES for word in words)
    return sum(weights) / 2 if is_title else sum(weights)


def _has_only_names(words: list[str]) -> bool:
    """Nothing else speaks against English. A foreign title in capitals has grammar of its own."""
    grammar = {word.lower() for word in words} & (_FOREIGN_WORDS - _NAME_PARTICLES)
    return len(grammar) < 2 and all(
        after[0].isupper() if word in _NAME_PARTICLES else _weight(word, False, False) >= 0
        for word, after in pairwise([*words, "."])
        if not word[0].isupper()
    )


def _own_words(text: str) -> list[str]:
    """Those that should be in the text's language."""
    text = unicodedata.normalize("NFKC", text).strip()
    if text.startswith('"') and text.endswith('"'):  # as a spreadsheet wraps a cell
        text = text[1:-1].replace('""', '"')
    rest = _ASIDE.sub(" ", text)
    if not _WORD.search(rest) and (" " in text or not text.isascii()):
        rest = text
    words = _WORD.findall(_SPECIES.sub(" ", rest))
    return [word.lower() for word in words] if text.isupper() and len(words) > 2 else words


def is_foreign(text: str, said_to_be_english: bool = False) -> bool:
    """Whether a text is in another language than English. Names, numbers and emoji are not.

    A word or two can be a dish or a place, so it takes more where the text is said to be English.
    """
    text = text[:_JUDGED_CHARACTERS]
    if text.isascii():
        tokens = text.lower().split()
        grammatical = sum(map(_GRAMMATICAL_WORDS.__contains__, tokens))
        if 5 * grammatical >= len(tokens) and _FOREIGN_WORDS.isdisjoint(tokens):
            return False  # many captions end here, before WordNet is read
    words = _own_words(text)
    letters = "".join(words)
    if 2 * sum(map(len, _LATIN.findall(letters))) < len(letters):
        return True
    if said_to_be_english:
        return len(words) > 2 and _balance(words) < -2.3 and not _has_only_names(words)
    return _balance(words) < -1.45
