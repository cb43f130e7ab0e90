"""Which captions were translated, and the draws that measure what translation alone gains."""

from collections import defaultdict
from itertools import combinations, permutations, product

from capvar_cli.graphs.store import Image
from capvar_cli.measures.draws import Draw
from capvar_cli.records.fields import is_translated, language_of, lookup, stated_language
from capvar_cli.text.languages import primary

ROUND_TRIP = "-x-via-"
COPY_OF = "-t-"  # as in BCP 47: `zh-t-en` is Chinese that was translated from English
ONE_PAIR = "/one"  # ends the name of two languages, where an image has only one text in both
MOST_CAPTIONS = 20  # of an image and language, which bounds the draws

# The draws of the sets a+a, a+b and b+b, where a and b are two languages.
ParallelDraws = dict[tuple[str, str], list[Draw]]


def languages(image: Image) -> list[str]:
    """Each caption's language. It is `en` only where nothing was translated."""
    own = []
    for caption in image.captions:
        tag = language_of(caption)
        if not stated_language(caption) and is_translated(caption):
            tag = "en" if caption["text_en"] == lookup(caption, "text") else "und"
        own.append("en" if primary(tag) == "en" and ROUND_TRIP not in tag else tag)
    copies = [at for at, caption in enumerate(image.captions) if caption.get("derived_from")]
    originals = {image.origins[at]: own[at] for at in set(range(len(own))) - set(copies)}
    for at in copies:
        original = originals.get(image.origins[at], "und")
        if original != own[at] and ROUND_TRIP not in own[at]:
            own[at] += COPY_OF + original
    return own


def written_in(language: str) -> str:
    return language.partition(COPY_OF)[0]


def _beside(image: Image, tags: list[str], at: int) -> list[int]:
    """The image's other captions in the language of one. Files can repeat a text, unlinked."""
    text, origin = lookup(image.captions[at], "text"), image.origins[at]
    return [
        other
        for other, caption in enumerate(image.captions)
        if tags[other] == tags[at]
        and image.origins[other] != origin
        and lookup(caption, "text") != text
    ][:MOST_CAPTIONS]


def parallel_draws(image: Image, tags: list[str]) -> dict[str, ParallelDraws]:
    """For each two languages that share a text, such as `en+zh`.

    A text and its translation take turns beside another text and its translation. Where the image
    has no second such pair, they take turns beside its other captions in both languages.
    """
    if not image.has_copies:
        return {}
    tags = list(map(written_in, tags))
    versions: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for at, origin in enumerate(image.origins):
        versions[origin].setdefault(tags[at], at)
    pairs: defaultdict[str, list[Draw]] = defaultdict(list)
    for of_text in versions.values():
        for first, second in combinations(sorted(of_text), 2):
            pairs[f"{first}+{second}"].append((of_text[first], of_text[second]))
    found = {}
    for name, texts in sorted(pairs.items()):
        turns = list(permutations(texts[:MOST_CAPTIONS], 2))
        if len(texts) == 1:
            name += ONE_PAIR
            turns = list(product(texts, product(*(_beside(image, tags, at) for at in texts[0]))))
        draws: ParallelDraws = {("a", "a"): [], ("a", "b"): [], ("b", "b"): []}
        for (a, b), (other_a, other_b) in turns:
            draws["a", "a"].append((a, other_a))
            draws["a", "b"] += [(a, other_b), (b, other_a)]
            draws["b", "b"].append((b, other_b))
        found[name] = draws
    return found
