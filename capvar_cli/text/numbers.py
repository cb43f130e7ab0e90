"""English numbers in words, as digits."""

import re

_SMALL = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_VALUES = {word: value for value, word in enumerate(_SMALL, 1)}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS, 2)}
_FACTORS = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 1_000_000}

_TENS_AND_UNIT = f"(?:{'|'.join(_TENS)})[ -](?:{'|'.join(_SMALL[:9])})"
_BELOW_100 = rf"(?:{_TENS_AND_UNIT}|{'|'.join(_VALUES)})\b"
_FACTOR = f"(?:{'|'.join(_FACTORS)})"
# The `and` of `two hundred and three hundred` joins two numbers.
_REST = rf"(?: {_BELOW_100}| and {_BELOW_100}(?! hundred)|(?<!hundred), {_BELOW_100}(?= {_FACTOR}))"
_NUMBER = re.compile(
    rf"(?:(?:half[ -]an?|a half|half|a|\d{{1,3}}|{_BELOW_100})[ -])?{_FACTOR}"
    rf"(?:(?:{_REST})? {_FACTOR}){{0,4}}(?:(?<!dozen){_REST})?|{_BELOW_100}"
)
_HAS_NUMBER = re.compile(r"ty |dozen|hundred|thousand|million|\d[.,]")
_IN_TEXT = re.compile(rf"(?<![\w.,-])(?:{_NUMBER.pattern}|\d{{1,3}}(?:,\d{{3}})+)(?![\w-])", re.I)
_ORDINAL = re.compile(r"\b((?:[Tt]he|[Aa]|his|her|its|their) \d?(\d))\.(?= [a-z])")


def _value(number: str) -> int:
    words = number.lower().replace(",", "").replace("-", " ").split()
    total = group = 0
    for word in words:
        if word in _FACTORS:
            group = (group or 1) * _FACTORS[word]
            if _FACTORS[word] >= 1000:
                total, group = total + group, 0
        else:
            group += int(word) if word.isdecimal() else _VALUES.get(word, 0)
    return (total + group) // 2 if "half" in words else total + group


def in_digits(name: str) -> str:
    """`twenty-one` is `21`, and `two dozen` is `24`. Any other name stays as it is."""
    return str(_value(name)) if _NUMBER.fullmatch(name) else name


def with_whole_numbers(text: str) -> str:
    """With one word for each number: `half a dozen` is `6`, and `the 3. row` is `the 3rd row`."""
    if not _HAS_NUMBER.search(text.lower()):
        return text

    def ordinal(match: re.Match[str]) -> str:
        last = "" if match[1].endswith(("11", "12", "13")) else match[2]
        return match[1] + {"1": "st", "2": "nd", "3": "rd"}.get(last, "th")

    text = _ORDINAL.sub(ordinal, text)
    return _IN_TEXT.sub(lambda n: n[0] if n[0].isalpha() else str(_value(n[0])), text)
