"""The writing that an English text quotes from a picture."""

import re

# Leads each word of a quotation: Unicode's object replacement character.
QUOTE = "\ufffc"
MARKED_WORD = re.compile(rf"{QUOTE}[a-z\d]*")
# So many of a quotation's words stay, for the sentence to read as it did.
KEPT_WORDS = 4
# A quotation with this share of a text's characters is the caption itself, unless it is introduced.
WHOLE_TEXT = 0.6

_DOUBLE, _SINGLE = '"\u201c\u201d\u201e\uff02', "'\u2018\u2019"
_NUMBER = r"#?\d+(?:[.,:/-]\d+)*[A-Za-z]?\b"
_CAPITALS = r"[A-Z][A-Z\d&'-]*\b(?: [A-Z\d&][A-Z\d&'-]*\b){0,30}"
_TITLE = r"[A-Z][\w&'-]*(?: [A-Z\d][\w&'-]*){0,30}"
# Each alternative has one group. Lengths are bounded, so that stray marks take linear time.
_WRITING = re.compile(
    "|".join(
        [
            r'(?<!\w)"(?! )((?:[^"\u201c\u201d]{0,500}\u201c[^"\u201c\u201d]{1,200}\u201d){1,9}'
            r'[^"\u201c\u201d]{0,500})(?<! )"',  # with others inside it
            # Not an inch mark, and with a space inside either both marks or neither.
            rf"(?<!\d)[{_DOUBLE}]([^\s{_DOUBLE}][^{_DOUBLE}]{{0,2000}})(?<! )[{_DOUBLE}]",
            rf"[{_DOUBLE}] ([^{_DOUBLE}]{{1,2000}}) [{_DOUBLE}](?!\w)",
            rf"(?<= )[{_DOUBLE}](\w[^{_DOUBLE}]{{0,2000}}[.!?]) [{_DOUBLE}](?!\S)",  # `"Shut. "`
            r"[\u00ab\u300c\u300e]([^\u00ab\u00bb\u300c-\u300f]{1,2000})[\u00bb\u300d\u300f]",
            # Not the apostrophes of `man 's`, `rock 'n' roll` and `the '90s`.
            rf"(?<!\w)[{_SINGLE}](?! |[sn]\b|\d0s)((?:[^{_SINGLE}]|(?<=\w)[{_SINGLE}](?=\w))"
            rf"{{1,200}})(?<! )[{_SINGLE}](?!\w)",
            rf"(?:(?<=[Tt]he word )|(?<=[Tt]he words )|(?<=that reads )|(?<=that says ))({_TITLE})",
            r"(?:(?<=reads )|(?<=says )|(?<=reading )|(?<=saying )|(?<=labeled )|(?<=labelled )"
            rf"|(?<=text )|(?<=letters )|(?<=inscription ))(?![AI] [a-z])({_CAPITALS})",
            rf"(?<=the letter )({_CAPITALS})",
            # `No. 2` is neither a count nor a denial.
            r"(?<![\w&])(?:(?:N[or]\.?|NO\.|no\.|\u2116) ?|#)(\d+[A-Za-z]?)\b",
        ]
    )
)
_NUMBERS = re.compile(
    rf"\b(?:numbers|numerals|digits) ({_NUMBER}(?:(?:, |,? and ){_NUMBER}){{0,30}})"
    rf"|\b(?:number|numeral|digit|numbered) ({_NUMBER})",
    re.IGNORECASE,
)
_INTRODUCED = re.compile(
    r"\b(?:read|say|said|word|text|writ|label|inscri|print|sign|titled|messag|slogan|phrase|quot)",
    re.IGNORECASE,
)
# American style puts the sentence's own mark inside the quotation.
_LAST_MARK = re.compile(r"(?:[,\uff0c]|(?<!\.)\.)$")


def _unwrapped(text: str) -> str:
    """Without the marks around a whole caption, as spreadsheets and chat models leave them."""
    if len(text) > 2 and text[0] in _DOUBLE and text.rstrip(".")[-1] in _DOUBLE:
        inner = text.rstrip(".")[1:-1]
        first = re.search(rf"[{_DOUBLE}]", inner)
        if not first or inner[first.start() - 1] == " ":  # else the first mark closes a quotation
            return inner.replace('""', '"')
    return text


def split_quotes(text: str) -> tuple[str, list[str]]:
    """The text with marked words for each quotation, and the different quotations in their order.

    A number that is called one (`the number 14`) is listed, and also stays in the text.
    """
    text = _unwrapped(" ".join(text.replace(QUOTE, " ").split()))
    found: list[tuple[int, str]] = []

    def take(match: re.Match[str]) -> str:
        inner = match[match.lastindex or 0].strip()
        is_long = len(inner) > WHOLE_TEXT * len(text) and inner.count(" ") > 3
        if is_long and not _INTRODUCED.search(text[: match.start()] + text[match.end() :]):
            return match[0]
        found.append((match.start(), _LAST_MARK.sub("", inner) or inner))
        ends_sentence = inner.endswith((".", "!", "?")) and re.match(
            " [A-Z]", text[match.end() : match.end() + 2]
        )
        words = re.findall(r"[a-z\d]+", inner.lower())[:KEPT_WORDS] or ["hello"]
        marked = " ".join(QUOTE + word for word in words)
        return f" {marked} " + ("." if ends_sentence else "," if inner.endswith(",") else "")

    rest = _WRITING.sub(take, text)
    for match in _NUMBERS.finditer(_WRITING.sub(lambda quote: " " * len(quote[0]), text)):
        found += [(match.start(), number) for number in re.findall(_NUMBER, match[1] or match[2])]
    found.sort(key=lambda placed: placed[0])
    return rest, list(dict.fromkeys(writing for _, writing in found if writing))
