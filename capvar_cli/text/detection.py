"""Which language a text is in, by lingua."""

import re
from functools import cache

from lingua import Language, LanguageDetector, LanguageDetectorBuilder

from capvar_cli.text.languages import primary

# What a model answers in when it ignores the prompt. Few rivals mean few false alarms.
RIVALS = frozenset({"en", "zh", "de", "fr", "es", "ru", "ja", "ko", "ar"})
# A text is in the wrong language where the right one is this many times less likely than a rival.
WRONG_ODDS = 2
# English borrows names and dishes from every language, so it takes more to rule it out.
ODDS_AGAINST_ENGLISH = 5
# Japanese without kana looks Chinese, and short captions often have none.
FEWEST_LETTERS_WITHOUT_KANA = 16
_KANA, _HAN = re.compile("[\u3041-\u30fa\uff66-\uff9d]"), re.compile("[\u3400-\u9fff]")
# Grammar that Japanese writes in kana. There 的 ends an adjective, and has a kana after it.
_CHINESE_WORDS = re.compile(
    r"(?<![目標])的.|[這們裡]|一[只隻個条條张張群位名]|(?<![現存滞所駐実点散混自不健介])在.|有[一兩两]|[上旁裡]有"
)
# Rare languages take many short captions from their neighbours.
DETECTED = frozenset(
    "ar bg bn ca cs da de el en es fa fi fil fr he hi hr hu id it ja ko mi nl no pl pt ro ru sv "
    "sw ta te th tr uk ur vi zh".split()
)
_ENGLISH_WORDS = frozenset(
    "a an the and of on in with is are at to for from by its his her their near some two".split()
)
_FOREIGN_WORDS = frozenset(
    "ein eine einer einem einen der das und mit auf im ist zwei vor dem "
    "un une le les des du et avec sur dans est deux au "
    "una el los las con y en del sobre dos il di che sul nel um uma com em "
    "een het van op met och med på og ja na se w z ve bir yang dan".split()
)
_OTHER_CODES = {"tl": "fil", "nb": "no"}
_CODES = {
    language: _OTHER_CODES.get(code := language.iso_code_639_1.name.lower(), code)
    for language in Language.all()
}
_LANGUAGES = {code: language for language, code in _CODES.items()}


@cache
def _detector(codes: frozenset[str]) -> LanguageDetector:
    return LanguageDetectorBuilder.from_languages(*(_LANGUAGES[c] for c in codes)).build()


def _likelihoods(text: str, codes: frozenset[str]) -> dict[str, float]:
    values = _detector(codes).compute_language_confidence_values(text[:1000])
    return {_CODES[confidence.language]: round(confidence.value, 6) for confidence in values}


def _likeliest(likelihoods: dict[str, float]) -> str:
    return max(sorted(likelihoods), key=likelihoods.__getitem__)


def detect_language(text: str) -> str | None:
    likelihoods = _likelihoods(text, DETECTED)
    best = _likeliest(likelihoods)
    # Short texts are near a tie, which their small words break. No `lang` means English.
    words = set(re.findall(r"[^\W\d]+", text.lower()))
    lead = len(words & _ENGLISH_WORDS) - len(words & _FOREIGN_WORDS)
    odds = ODDS_AGAINST_ENGLISH if lead > 0 else 1 if lead < 0 else WRONG_ODDS
    if likelihoods[best] < odds * likelihoods["en"]:
        return "en"
    return best if likelihoods[best] else None


def _is_chinese(text: str) -> bool:
    """Of a text that should be Japanese, which lingua cannot tell by its characters alone."""
    characters = "".join(_HAN.findall(text))
    if _KANA.search(text) or 2 * len(characters) < sum(map(str.isalpha, text)):
        return False
    is_simplified = b"?" in characters.encode("cp932", "replace")
    is_long = len(characters) >= FEWEST_LETTERS_WITHOUT_KANA
    return is_simplified or is_long or bool(_CHINESE_WORDS.search(text))


def other_language(text: str, expected: str, source: str = "en") -> str | None:
    """The language that the text is plainly in, if that is not the expected one."""
    expected = _OTHER_CODES.get(primary(expected), primary(expected))
    if expected not in _LANGUAGES:  # then only an answer in English can be told
        return "en" if _likelihoods(text, DETECTED)["en"] > 0.5 else None
    if expected == "ja" and _is_chinese(text):
        return "zh"
    codes = RIVALS | ({expected, primary(source)} & _LANGUAGES.keys())
    likelihoods = _likelihoods(text, codes)
    best = _likeliest(likelihoods)
    if (expected, best) == ("ja", "zh"):
        return None
    odds = ODDS_AGAINST_ENGLISH if expected == "en" else WRONG_ODDS
    return best if likelihoods[best] > odds * likelihoods[expected] else None
