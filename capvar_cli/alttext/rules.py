"""What can be wrong with an image's alt text. A rule is one function, and the worst come first."""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import NotRequired, TypedDict

from capvar_cli.alttext import phrases
from capvar_cli.alttext.likeness import Likeness
from capvar_cli.alttext.phrases import folded, is_filler
from capvar_cli.alttext.uses import ImageRecord

SEVERITIES = ("error", "warning", "note")
# A language cannot be told from fewer, and a name is in none.
FEWEST_LOWER_CASE_LETTERS = 20
SAME_TEXT = 0.9
LEAST_FIT = 0.05  # the cosine of a picture and its alt text; docs/results.md gives its errors
DESCRIBE = "Say what can be seen."

# A status badge is named after what it reports on, as `Test`, and changes by itself.
_BADGE = re.compile(r"shields\.io/|badgen\.net/|/badge(?:\.svg|/|\?)")
_YEAR = re.compile(r"\b(?:1[5-9]|20)\d\d\b")
_SMALL_WORDS = frozenset(
    "a an and at by c ca circa de during for from in near of on the to with".split()
)


class Finding(TypedDict):
    rule: str
    severity: str
    reason: str
    wcag: str | None
    new: NotRequired[bool]  # with a baseline


class AuditedImage(ImageRecord, total=False):
    description: str | None
    caption: str | None
    location: str
    image_fit: float | None
    caption_likeness: float | None
    findings: list[Finding]
    needs_alt: bool


@dataclass
class Case:
    """What the rules know of one use of an image."""

    image: AuditedImage
    id: str
    text: str
    english: str | None
    likeness: Likeness | None
    sharers: int  # the other pictures with the same alt text
    max_length: int
    threshold: float


class Milder(str):
    """The advice of a finding that is only a warning, though its rule gives errors."""


RULES: dict[str, "Rule"] = {}


@dataclass
class Rule:
    """Its function has its name, its help as a docstring, and returns advice or None."""

    severity: str
    summary: str
    wcag: str | None = None
    is_last: bool = False  # the text has to be written anew, so nothing more is said of it

    def __call__(self, check: Callable[[Case], str | None]) -> None:
        self.check, self.help = check, " ".join(str(check.__doc__).split())
        RULES[check.__name__[1:].replace("_", "-")] = self


@Rule("error", "The image has no alt text.", wcag="1.1.1")
def _missing(case: Case) -> str | None:
    """A screen reader then reads out the file's name, or nothing. Write what a reader would miss
    without the image. For a link or a button, write where it leads or what it does. Give any other
    image that is only decoration an empty alt text."""
    status, markup = case.image["alt_status"], str(case.image.get("markup"))
    if status == "from-caption":
        return Milder("Its hidden caption stands in. Check that it describes.")
    if status in ("empty", "missing") and "nameless-link" in (case.image.get("flags") or ()):
        return "It is all that its link holds, so say where the link leads."
    advice = {
        # A wiki makes each image a link, which an empty text would leave without a name.
        **dict.fromkeys(("link", "gallery", "imagemap", "template"), DESCRIBE),
        "input": "Say in `alt` what the button does.",
        "area": "Say in `alt` where this part of the map leads.",
        "object": "Say what it holds in `aria-label` or `title`.",
        "svg": "Say what can be seen in a `title` element or in `aria-label`.",
        "markdown": "Say what can be seen between the square brackets, or in Quarto's `fig-alt`.",
        "directive": "Say what can be seen in an `:alt:` option.",
        "cell": "Say what the figure shows in the cell's `fig-alt`.",
        "output": "Say what the figure shows in the cell's `fig-alt`, or in its metadata's `alt`.",
    }.get(markup, 'Say what can be seen, or mark decoration with alt="".')
    return advice if status == "missing" else None


@Rule("error", "The alt text is a file's name.", wcag="1.1.1", is_last=True)
def _file_name(case: Case) -> str | None:
    """Cameras, screen captures and stock agencies name files, and upload forms copy the name into
    the alt text. It tells a listener nothing. Replace it with what the image shows."""
    text, image = case.text, case.id
    if "names-its-download" in (case.image.get("flags") or ()):
        return None
    if why := phrases.machine_name(text):
        return f"{why} {DESCRIBE}"
    if is_filler(text) or not (why := phrases.working_name(text, image)):
        return None
    # One token that is the image's own name leaves no doubt.
    is_sure = " " not in text and phrases.is_the_stem(text, image)
    return f"{why} {DESCRIBE}" if is_sure else Milder(f"{why} {DESCRIBE}")


@Rule("error", "The alt text is a filler.", wcag="1.1.1", is_last=True)
def _placeholder(case: Case) -> str | None:
    """A screen reader already says that it is an image, so a word such as 'photo' or 'logo' adds
    nothing. Say what the photo shows, or whose logo it is."""
    is_a_check = folded(case.text) in ("test", "testing") and _BADGE.search(case.id)
    return DESCRIBE if is_filler(case.text) and not is_a_check else None


@Rule("warning", "The alt text only points to the caption.", wcag="1.1.1", is_last=True)
def _points_to_caption(case: Case) -> str | None:
    """A caption is written for people who see the image. Put into the alt text what they see."""
    return DESCRIBE if phrases.points_to_caption(case.text) else None


@Rule("warning", "The alt text describes nothing.", wcag="1.1.1", is_last=True)
def _vague(case: Case) -> str | None:
    """A label, a credit or a program's guess lets a page pass automatic checks, and leaves a
    listener none the wiser. Write what you would say of the image over the telephone."""
    why = phrases.vagueness(case.text, is_logo="logo" in case.id.lower())
    return why and f"{why} {DESCRIBE}"


@Rule("warning", "The alt text does not fit the picture.", wcag="1.1.1")
def _mismatch(case: Case) -> str | None:
    """A model that compares images with texts finds little in common between the two. This happens
    when an image is replaced and its text stays. Look at the image, and write its text anew."""
    fit = case.image.get("image_fit")
    return "Check whether the image was swapped." if fit is not None and fit < LEAST_FIT else None


@Rule("warning", "The alt text repeats the caption.")
def _repeats_caption(case: Case) -> str | None:
    """A screen reader reads both, one after the other. Leave names and dates to the caption, and
    put what can be seen into the alt text."""
    # All of the alt text is in the caption, or nearly all of it is the caption.
    alt, other = folded(case.text), folded(case.image["caption"] or "")
    is_inside = f" {alt} " in f" {other} "
    repeats = other and (is_inside or (other in alt and len(other) >= SAME_TEXT * len(alt)))
    return "It is read out twice. Add what can be seen." if repeats else None


@Rule("warning", "Different images have the same alt text.")
def _duplicate(case: Case) -> str | None:
    """A listener cannot tell them apart. Often the markup was copied, and its text not changed."""
    is_shared = case.sharers and not _BADGE.search(case.id)
    return f"Say what sets this one apart from {case.sharers:,} more." if is_shared else None


def _other_language(case: Case) -> str | None:
    text, language = case.text, case.image.get("lang")
    letters = sum(c.isalpha() for word in text.split() if not word[0].isupper() for c in word)
    if not language or letters < FEWEST_LOWER_CASE_LETTERS // (1 if text.isascii() else 2):
        return None
    from capvar_cli.text.detection import other_language

    return other_language(text, language)


@Rule("warning", "The alt text is not in the page's language.", wcag="3.1.2")
def _wrong_language(case: Case) -> str | None:
    """A screen reader speaks it with the voice of the page's language. Translate it, or give the
    image a lang attribute of its own."""
    other = _other_language(case)
    return other and f"It looks like `{other}`, not `{case.image['lang']}`. Translate it."


@Rule("note", "The alt text is long.")
def _too_long(case: Case) -> str | None:
    """Alt text is heard in one piece, and has no headings or lists. Keep the gist in it, and move
    the details to the page."""
    advice = f"It has {len(case.text):,} characters. Move details to the page."
    return advice if len(case.text) > case.max_length else None


@Rule("note", "The alt text reads like a caption.")
def _reads_like_caption(case: Case) -> str | None:
    """It gives names, places or dates, which no one can see in a picture. Put those into a caption,
    where everyone gets them, and describe the picture in the alt text."""
    likeness = case.likeness
    if not likeness or likeness.score < case.threshold:
        return None
    text = case.english or case.text
    words = [word for word in re.findall(r"[^\W\d_]{2,}", text) if word.lower() not in _SMALL_WORDS]
    common = sum(word.islower() for word in words)
    # Where no caption names the subject, the alt text has to. Then only a bare dateline counts.
    is_dateline = len(words) > 2 and not common and _YEAR.search(text)
    is_mostly_names = len(words) > 1 and 3 * common <= len(words)
    if not (is_mostly_names if case.image["caption"] else is_dateline) or _other_language(case):
        return None
    cues = f" (cues: {'; '.join(likeness.cues)})" if likeness.cues else ""
    return f"It names more than it describes{cues}. {DESCRIBE}"


def findings(case: Case, disabled: Container[str]) -> Iterator[Finding]:
    for name, rule in RULES.items():
        applies = name != "missing" if case.text else name == "missing"
        if not applies or not (advice := rule.check(case)):
            continue
        if name not in disabled:
            severity = "warning" if isinstance(advice, Milder) else rule.severity
            reason = f"{rule.summary} {advice}"
            yield Finding(rule=name, severity=severity, reason=reason, wcag=rule.wcag)
        if rule.is_last:
            return
