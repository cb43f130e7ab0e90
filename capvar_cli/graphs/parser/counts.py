"""Number words as digits, which is how FACTUAL writes counts."""

_SMALL = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_VALUES = {word: value for value, word in enumerate(_SMALL, 1)}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS, 2)}
_VALUES |= {
    f"{tens} {unit}": _VALUES[tens] + _VALUES[unit] for tens in _TENS for unit in _SMALL[:9]
}
_FACTORS = {"dozen": 12, "hundred": 100, "thousand": 1000}


def in_digits(name: str) -> str:
    """`twenty-one` is `21`, and `two dozen` is `24`. Any other name stays as it is."""
    spaced = name.replace("-", " ")
    count, _, last = spaced.rpartition(" ")
    if last in _FACTORS and (count or "one") in _VALUES:
        return str(_VALUES[count or "one"] * _FACTORS[last])
    return str(_VALUES.get(spaced, name))
