"""Reword a checklist's question about a caption as a statement about the image."""

import re

from capvar_cli.text.wordnet import base_forms, frequency, senses

_LONGEST = 500  # the patterns take more than linear time
_QUOTE = re.compile(r"""(?<!\w)'.*?'(?!\w)|".*?"|\u201c.*?\u201d|\u2018.*?\u2019|\(.*?\)""")
_ASKS = r"Does the (?:caption|description|text) (?:\w+ly |also )?"
_SAYS = "(?:mention|state|specify|indicate|note|say|suggest|imply|describe|point out)"
_NAMES = "(?:mention|describe|include|contain|list|note|identify|specify|indicate|refer to)"
_SAID = "(?:mentioned|described|identified|noted|listed|included|stated|specified|said|named)"
_IN_THE_CAPTION = re.compile(r",? (?:in|by|according to) the (?:caption|description|text(?=\?))\b")
_PRESENCE = re.compile(r"\b(?:the presence|the existence|an? mention|a description) of ")
_PLACE = "(?:on|in|at|to|near|above|below|be(?:hind|side|tween|neath)|under\\w*|next|along|inside)"
_VERB = r"(?:is|are|has|have|appears?|contains?|includes?|shows|sits|stands|wears|holds|reads)\b"
_OPENS_CLAUSE = r"(?:that|which|where|who|whose|while)\b"
_END_OF_HEAD = re.compile(
    rf",? (?:{_PLACE}|{_OPENS_CLAUSE}|of|for|from|with\w*|like|such|including|around|by|across|\0)"
    r"(?!\S)|(?<=s),? \w+(?:ing|ed) "
)
# Verbs that nobody uses with "is": "described as having" becomes "has".
_STATES = {"being": ("is", "are"), "having": ("has", "have")}
_STATES |= {f"{verb}ing": (f"{verb}s", verb) for verb in ("appear", "consist", "contain")}
_STATE = re.compile(rf"\b(is|are) ({'|'.join(_STATES)})\b")
# The first that fits decides. With an empty template, the question is left out.
_RULES = [
    (rf"(?:{_ASKS}{_SAYS}|Is it {_SAID}) that (?P<rest>.+)", "{rest}"),
    (r".*\b(?:whether|how|what|any|anything|if|by \w+ing)\b.*", ""),
    (rf"{_ASKS}{_SAYS} (?P<rest>(?:(?!\b{_OPENS_CLAUSE}).)+ {_VERB}.+)", "{rest}"),
    (rf"{_ASKS}{_NAMES} (?P<thing>.+?)(?<!such) as (?!well)(?P<rest>.+)", "{thing} {be} {rest}"),
    (rf"{_ASKS}(?:place|locate) (?P<thing>.+?) (?P<rest>{_PLACE} .+)", "{thing} {be} {rest}"),
    (rf"(?:{_ASKS}{_NAMES}|Is there(?: mention of)?) (?P<thing>.+)", "there {be} {thing}"),
    (rf"Are there (?P<thing>(?:(?! {_SAID}).)+)(?: mentioned)?", "there are {thing}"),
    (r"Are there .+", ""),
    (rf"(?P<be>Is|Are) (?P<thing>.+?) {_SAID} (?:as|to be) (?P<rest>.+)", "{thing} {be} {rest}"),
    (rf"(?P<be>Is|Are) (?P<thing>.+?) {_SAID}", "there {be} {thing}"),
    (
        rf"(?P<be>Is|Are) (?P<thing>.+?) (?:{_SAID}|located|positioned|placed|situated) "
        rf"(?P<rest>(?:\w+ly )?{_PLACE} .+)",
        "{thing} {be} {rest}",
    ),
]
# Still about the caption, or only asking for a value: "the colour of the car".
_NO_FACT = re.compile(
    r"(?i:\b(?:caption|description|mention|describ|according))"
    r"|^there \w+ the (?:\w+ )?(?:colou?r|number|shape|size|material|position|type|background)s? of"
)


def _is_plural(thing: str) -> bool:
    head = _END_OF_HEAD.split(thing)[0].split()
    if not head or head[0] in ("a", "an", "one", "each"):
        return False
    noun = head[-1].lower()
    if not senses(noun, "noun") and re.search("[^isu']s$", noun):
        return True
    is_inflected = any(
        form != noun and frequency(form, "noun") >= frequency(noun, "noun") / 4
        for form in base_forms(noun, "noun")
    )
    return is_inflected or noun == "people"


def _simple_present(state: re.Match[str]) -> str:
    singular, plural = _STATES[state[2]]
    return singular if state[1] == "is" else plural


def _reworded(question: str) -> str:
    for pattern, template in _RULES:
        if match := re.fullmatch(pattern, question):
            parts = match.groupdict()
            be = parts.get("be") or ("are" if _is_plural(parts.get("thing", "")) else "is")
            return _STATE.sub(_simple_present, template.format_map(parts | {"be": be.lower()}))
    return ""


def as_statement(question: str) -> str | None:
    """None where no rule fits. Quoted writing stays as it is."""
    if len(question) > _LONGEST or "\0" in question:
        return None
    quotes = iter(_QUOTE.findall(question))
    bare = _IN_THE_CAPTION.sub("", " ".join(_QUOTE.sub("\0", question).split()))
    sentence = _reworded(_PRESENCE.sub("", bare).removesuffix("?")).rstrip(",")
    if not sentence or _NO_FACT.search(sentence):
        return None
    return re.sub("\0", lambda _: next(quotes), sentence[0].upper() + sentence[1:]) + "."
