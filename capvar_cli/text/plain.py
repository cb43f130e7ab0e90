"""A caption's plain sentences, without the markup that models and web pages put around them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from capvar_cli.text import wordnet

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Most captions have none of these, and need no closer look.
_MAY_HAVE_MARKUP = re.compile(r"[\n\r<&*_`#:~\[•◁]|^\s*(?:[-+>–·]|\d+[.)])\s| 2[.)] |\. - ")

_FENCE = re.compile(r"```+(?:[a-z]+(?=[ \t]*[\n{\[]))?(.*?)(?:```+|$)", re.DOTALL)
_JSON = re.compile(r"""[\s\[]*\{\s*(["'])[^"']+\1\s*:|\s*\[\s*(["']).*\2\s*\]\s*$""", re.DOTALL)
# Strings are read one by one, since an answer is often cut off or in Python's spelling.
_STRING = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*+)\1?(\s*:)?""", re.DOTALL)
_NO_CONTENT_KEY = re.compile(r"\b(?:id|url|file|filename|path|model|role|lang|language)$")
# Qwen and DeepSeek, Claude, Gemini, Mistral, Kimi and Gemma each have their own marks.
_THOUGHT_TAGS = "think|thinking|thought|reasoning"
THOUGHT_START = re.compile(
    rf"<(?:{_THOUGHT_TAGS})>|\[THINK\]|◁think▷|<\|channel>thought", re.IGNORECASE
)
_THOUGHT_END = re.compile(rf"</(?:{_THOUGHT_TAGS})>|\[/THINK\]|◁/think▷|<channel\|>", re.IGNORECASE)
_PROMPT = re.compile(r".*(?:\[/INST\]|\bASSISTANT:|<start_of_turn>model|\|>assistant\b)", re.DOTALL)
_TOKEN = re.compile(
    r"<[|｜][^<>\s]{1,40}[|｜]>|</?(?:s|pad|unk|[bes]os|mask|start|end|image|\w+_\w+|loc\d+)>"
    r"|\[(?:CLS|SEP|PAD|UNK|MASK|[BE]OS|INST)\]"
)
_BLOCKS = "p div hr li ul ol dl dd tr table blockquote section figure figcaption".split()
_HEADINGS = "h1 h2 h3 h4 h5 h6 dt".split()
_INLINE = "a b i u em strong span img font small sub sup td br wbr".split()
_ELEMENTS = {*_BLOCKS, *_HEADINGS, *_INLINE}
_TAG = re.compile(r"<(/?)([a-z][a-z\d:-]*+)(\s[^<>=]*=[^<>]*)?\s*/?>|<!--|<!doctype|<", re.I)

_BULLET = r"(?:[-*+•–·]|\d\d?[.)]|#{1,6})"
_LABEL = (
    r"(?!(?i:an?|the|this|it|one|two|three|some) )[^\W\d_]{2,20}(?:[ /&-]{1,3}[^\W\d_]{1,20}){0,3}"
    r"(?<!reads)(?<!says)[:：](?!\S)"
)
_NOTHING = (
    r"(?i:(?:none|nobody|no one|nothing|no|not|n/a|absent|0)"
    r"(?: (?:is|are|visible|present|seen|shown|detected|applicable|in|the|this|image|scene))*)"
)
# After a label, as the whole text or as its first clause. `No. 10` is a number.
_SAYS_NOTHING = re.compile(rf"{_NOTHING}(?:\W*$|[.;,] +(?!\d))")
# What a plain caption does not have. `5* hotel`, `#1`, `a < b` and `Dessert: plums` are plain.
_MARKUP = re.compile(
    r"(?<![A-Za-z\d*_`\\])(\*{1,3}|_{1,3}|`|~~)(?=[\w\"“(])[^\n]{1,1000}?"
    r"(?<![\s*_`])\1(?![A-Za-z\d])"
    r"|\[[^\[\]]*\]\((?:http|[/#.]|[\w-]+[./]\w)|&(?:#\d+|#x[\da-fA-F]+|[A-Za-z]{2,8}\d?);"
    rf"|\n[ \t]*(?:{_BULLET} |[>•]|[-=*]{{3}}|\|? ?:?---|(?=[A-Z]){_LABEL})"
    rf"|^(?:{_BULLET} |{_LABEL}(?= *\n))[^\n]*\n"
    rf"|^(?:[-*•>]|#{{2,6}}) [A-Z]|^{_BULLET} (?i:an?|the) "
    rf"|\w: (?!0|[Nn]o\b){_NOTHING}(?:[.;,\n]|$)"
    r"|(?:^|[.!?] )(?:Caption|Description|(?:Fore|Back)ground): "
)
# A list or labelled sections that were put on one line.
_RUN_IN = re.compile(
    rf"(?:^|(?<=[.!?:;] )|(?<=[.!?:]  )|(?<=[Nn]one, )|(?<= )(?=•|##))"
    rf"(?={_BULLET} +[^\s\d]|(?:\*\*)?(?=[A-Z]){_LABEL}|\*\*[^*\n]{{1,40}}(?::\*\*|\*\*:))"
    r"(?<!\d\. )"
)
_RUN_IN_HEADING = re.compile(r"(#{2,6}(?: [A-Z]\w+| and| &){1,4}) (?=[-*A-Z][^\n]*[.!?] *$)", re.M)
# Unicode's noncharacters, which stand for the tags that matter once all are gone.
_HEADING, _BOLD, _END_BOLD, _BREAK = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3"
_WRAP = re.compile(
    rf"\n *+(?=[a-z])(?!{_LABEL})|(?:[:,] |\b(?:an?|the|of|[io]n|at|and|with|by|to))\n"
)
_LABELLED = re.compile(
    rf"{_BOLD}[^{_END_BOLD}]{{1,60}}(?:[:：] ?{_END_BOLD}|{_END_BOLD}(?: ?[:：]| [-–—] ))|{_LABEL}"
)
_THINGS = {"whole.n.02", "matter.n.03", "body_part.n.01", "people.n.01"}
_OWN_SUBJECT = re.compile(r"(?:^|, )(?:an?|the) |\b(?:is|are|there)\b")
_FIRST_PHRASE_END = re.compile(r"[,.;(]|\b(?:an?|the|with|in|on|at|by|near|to|under|behind)\b")


def _from_json(text: str) -> str:
    """The caption in a JSON value, or else all its strings as a labelled list."""
    if not _JSON.match(text):
        return text
    key, values = "", list[tuple[str, str]]()
    for _, string, is_key in _STRING.findall(text):
        with suppress(ValueError):
            string = json.loads('"' + string.replace("\\'", "'") + '"', strict=False)
        string = string.encode(errors="replace").decode()  # half of an escaped pair
        if is_key:
            key = " ".join(re.findall(r"[^\W_]+", string.lower()))
        elif not _NO_CONTENT_KEY.search(key) and not re.fullmatch(r"\S+\.\w{3,4}", string):
            values.append((key, string))
    for wanted in ("caption", "description"):
        if len(found := [value for key, value in values if key == wanted]) == 1:
            return found[0]
    if len(values) == 1:
        return values[0][1]
    return "\n".join(f"- **{key}:** {value}" if key else f"- {value}" for key, value in values)


def _unwrapped(text: str) -> str:
    """Without code fences, JSON, special tokens, and the prompt or reasoning before an answer."""
    prompt = _PROMPT.match(text)
    text = after_reasoning(text[prompt.end() if prompt else 0 :]) or text
    text = _FENCE.sub(lambda fence: f"\n\n{_from_json(fence[1])}\n\n", text)
    return _TOKEN.sub(" ", _from_json(text))


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt().enable(["table", "strikethrough"]).disable(["code", "reference"])


def _lines(source: str) -> Iterator[str]:
    """The text of each paragraph, list item, heading and table row."""
    from selectolax.lexbor import LexborHTMLParser

    source = re.sub(r"(?m)^([ \t]*)[•–·] ?", r"\1- ", source)
    if "\n" not in source.strip() and source.lstrip().startswith("- "):
        source = source.replace(" - ", "\n- ")
    source = re.sub(r"(?<=[A-Za-z\d])[*`]+(?=[A-Za-z\d])", lambda m: "\\".join(["", *m[0]]), source)
    tree = LexborHTMLParser(_markdown().render(source))
    tree.strip_tags(["script", "style", "thead"])
    for selector, before, after in (
        ("b, strong", _BOLD, _END_BOLD),
        ("td:first-child:not(:last-child)", "", ": "),
        ("td:not(:first-child):not(:last-child)", "", ", "),
        (", ".join(_HEADINGS), _BREAK + _HEADING, _BREAK),
        (", ".join(_BLOCKS), _BREAK, _BREAK),
        ("br", "\n", ""),
        # A bold line is a heading too, unless it is all that a list item has.
        ("body > p > strong:first-child, li:has(ul, ol) > strong:first-child", _HEADING, ""),
    ):
        for node in tree.css(selector):
            node.insert_before(before)
            node.insert_after(after)
    if not any(map(str.isalnum, text := tree.text())):
        text = "\n".join(image.attrs.get("alt") or "" for image in tree.css("img")) or text
    text = _WRAP.sub(lambda wrap: wrap[0].replace("\n", " "), text)  # breaks within a sentence
    for line in re.split(f"[\n{_BREAK}]", text):
        yield " ".join(line.split()).replace(_BOLD + _HEADING, _HEADING + _BOLD)


def _label_and_rest(line: str) -> tuple[str, str]:
    is_heading, line = line.startswith(_HEADING), line.replace(_HEADING, "")
    if is_heading and line.startswith(_BOLD):
        is_heading = line.find(_END_BOLD) == len(line) - 1
    bare = line.replace(_BOLD, "").replace(_END_BOLD, "")
    if label := _LABELLED.match(line):
        end = len(label[0]) - label[0].count(_BOLD) - label[0].count(_END_BOLD)
        if not is_heading or bare.endswith(".") or not bare[end:]:
            return bare[:end].strip(" :：-–—.0123456789"), bare[end:].strip()
    return (bare, "") if is_heading and not bare.endswith(".") else ("", bare.strip())


def _is_subject(label: str, rest: str) -> bool:
    """`Dog: brown, lying on a rug` has its subject only in its label."""
    head = (_FIRST_PHRASE_END.split(label.lower().removeprefix("the "))[0].split() or [""])[-1]
    rest = rest.lower()
    lemmas = [*wordnet.base_forms(head, "noun"), head]
    senses = [sense for lemma in lemmas for sense in wordnet.senses(lemma, "noun")[:1]]
    if lemmas[0] in rest or not wordnet.is_below(senses, *_THINGS):
        return False
    if re.match(r"(?:its?|he|she|they|(?:wear|hold|ha|i)s) ", rest):
        return True
    return not _OWN_SUBJECT.search(rest.partition(". ")[0]) and all(
        word == "and" or word.endswith(("ing", "ed", "ly")) or wordnet.senses(word, "adj")
        for word in _FIRST_PHRASE_END.split(rest)[0].replace("-", " ").split()
    )


def _sentences(source: str) -> str:
    sentences, labels, label = [], [], ""
    for own_label, rest in map(_label_and_rest, _lines(source)):
        if own_label:
            labels.append(label := own_label)
        if not any(map(str.isalnum, rest)):
            continue
        if label and (nothing := _SAYS_NOTHING.match(rest)):
            label, rest = "", rest[nothing.end() :]
        if rest:
            sentences.append(f"{label}: {rest}" if label and _is_subject(label, rest) else rest)
        label = ""
    if not sentences and label:  # headings are all that it has
        sentences = labels
    return sentences[0] if len(sentences) == 1 else " ".join(map(_as_sentence, sentences))


def _as_sentence(line: str) -> str:
    line = line[0].upper() + line[1:].rstrip(" ,;:")
    return line if re.search(r"[.!?…。！？؟।][\"”')\]]*$", line[-5:]) else f"{line}."


def _without_markup(text: str) -> str:
    source = _unwrapped(text).replace("\r\n", "\n").strip()
    closed = {name.lower() for name in re.findall(r"</([\w:-]+)>", source)}

    def escaped(tag: re.Match[str]) -> str:
        """The `<` of `a < b` and of `<Untitled>` starts no tag."""
        name = (tag[2] or "").lower()
        is_tag = tag[0].startswith("<!") or tag[3] or name in closed or name in _ELEMENTS
        return tag[0] if is_tag else "&lt;" + tag[0][1:]

    shielded = _TAG.sub(escaped, source)
    if "<" in shielded or len(_RUN_IN.findall(source)) > 1 or _MARKUP.search(source):
        return _sentences(_RUN_IN_HEADING.sub("\\1\n", _RUN_IN.sub("\n", shielded)))
    return text if source.split() == text.split() else " ".join(source.split())


@lru_cache(maxsize=256)
def _plain(text: str) -> str:
    plain = text
    for _ in range(3):  # markup can wrap markup, as `&lt;b&gt;` does
        if plain == (plain := _without_markup(plain)):
            break
    return text if plain.split() == text.split() else plain


def plain_text(text: str) -> str:
    """The sentences of a text in Markdown, HTML or JSON. A plain text comes back unchanged.

    Headings, labels, tags and special tokens go, and each list item becomes a sentence.
    """
    return _plain(text) if _MAY_HAVE_MARKUP.search(text) else text


def after_reasoning(text: str) -> str:
    # A chat template can open the thought itself, so that only its end is in the reply.
    text = THOUGHT_START.split(_THOUGHT_END.split(text)[-1])[0].strip()
    return text.removeprefix("<answer>").removesuffix("</answer>").strip()
