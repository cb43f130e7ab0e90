"""Penn Treebank's tokens as coco-caption makes them, and plain text from such tokens."""

import re
import unicodedata
from collections.abc import Callable

from capvar_cli.text.words import words_of

_ABBREVIATIONS = "mr|mrs|ms|dr|st|mt|jr|sr|vs|etc|inc|co|ltd|ave|gen|lt|col|capt|sgt|prof|ft"
_TOKEN = re.compile(
    rf"(?:[a-z]\.){{2,}}(?!\w)|(?:{_ABBREVIATIONS})\.(?!\w)"
    r"|\d+(?:[.,:]\d+)+(?:-\w+)*"
    r"|can(?=not\b)|(?:gon|wan)(?=na\b)|\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b"
    r"|\w+(?:(?:[-/&]|'(?!(?:s|re|ve|ll|d|m)\b)|\.(?=[a-z]{2}))\w+)*"
    r"|[$%&#@+=*/]"
)
# Past Latin, Greek and Cyrillic, scripts have combining vowels or no spaces, which `\w` gets wrong.
_OTHER_SCRIPTS = re.compile(
    "([\u0590-\u1cff\u3005-\u3007\u3040-\ud7ff\uf900-\ufdff\U00020000-\U0003ffff]+)"
)
# Thai, Lao, Burmese, Khmer, Japanese and Chinese.
_UNSPACED_LETTER = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u9fff"
    "\uf900-\ufaff\U00020000-\U0003ffff]"
)
_ADDED_SPACE = re.compile(rf"(?<={_UNSPACED_LETTER})[\s\u200b]+(?={_UNSPACED_LETTER})")
_UNSPACED = re.compile(_UNSPACED_LETTER + "{12}")


def treebank_tokens(text: str) -> list[str]:
    if text.isascii():
        return _TOKEN.findall(text.lower())
    plain = unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'")
    # Some datasets and models put spaces between words, each by rules of its own.
    pieces = enumerate(_OTHER_SCRIPTS.split(_ADDED_SPACE.sub("", plain)))
    return [
        token for n, piece in pieces for token in (words_of if n % 2 else _TOKEN.findall)(piece)
    ]


def lacks_spaces(text: str) -> bool:
    return not text.isascii() and bool(_UNSPACED.search(text))


TOKENISERS: dict[str, Callable[[str], list[str]]] = {"ptb": treebank_tokens, "space": str.split}


_BRACKETS = {"lrb": "(", "rrb": ")", "lsb": "[", "rsb": "]", "lcb": "{", "rcb": "}"}
_CJK = "\u3001-\u30ff\u3400-\u9fff\uff01-\uff60"
_STEPS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"`` ?", '"'),
        (r" ?''", '"'),
        (r"(?<!\S)` (.+?) '(?!\w)", r"'\1'"),
        (r"""(?<!\S)(["']) (.+?) \1(?!\w)""", r"\1\2\1"),
        (r"(?<=\w) (?:(['\u2019]) ?(s|re|ve|ll|d|m|t)|(n['\u2019]t))\b(?!'|\.\w)", r"\1\2\3"),
        (r"(?<=s) '(?!\w)", "'"),
        # A mark that begins a word, as in .22 or .com, is none of these.
        (r" (?=[.,;:!?%]+(?![\w.]))| (?=[)\]}”])|(?<=[(\[{“]) |(?<=[$£#]) (?=\d)", ""),
        (rf"(?<=[{_CJK}]) (?=[{_CJK}])", ""),
    )
]


def untokenised(text: str) -> str:
    """Undoes the Penn Treebank's spaces, quotes and brackets. Other text stays as it is."""
    text = re.sub(r"(?i)-([lr][rsc]b)-", lambda name: _BRACKETS[name[1].lower()], text)
    text = " ".join(text.split())
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)
    return text
