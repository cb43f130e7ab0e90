"""Nothing but their content should tell a model's texts from people's."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.studies.designs import CONDITIONS
from capvar_cli.text.typography import untokenised

# A habit gives the writer away where its share differs by this much between two conditions.
TELLING_GAP = 0.25
# Models seldom write the curly ones, and some people do.
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""')
_SENTENCE_END = re.compile("""[.!?\u2026\u3002\uff01\uff1f\u061f\u0964]["')]*$""")


class Habit(NamedTuple):
    applies: Callable[[str], bool]
    without: Callable[[str], str]


def _with_full_stop(text: str) -> str:
    return text + ("\u3002" if "\u3040" <= text[-1] <= "\u9fff" else ".")


_HABITS = {
    "a capital at the start": Habit(
        lambda text: text[0].islower() and text.split()[0].islower(),  # not iPhone
        lambda text: text[0].upper() + text[1:],
    ),
    "a full stop at the end": Habit(lambda text: not _SENTENCE_END.search(text), _with_full_stop),
}


def as_shown(text: str) -> str:
    return untokenised(text).translate(_STRAIGHT)


def _shares(items: Sequence[Record], applies: Callable[[str], bool]) -> Iterator[list[float]]:
    """For each kind that has both: the share among people's texts, and among the model's."""
    for conditions in (CONDITIONS[::2], CONDITIONS[1::2]):
        sides = [[i["shown"]["text"] for i in items if i["stratum"] == c] for c in conditions]
        if all(sides):
            yield [fmean(map(applies, texts)) for texts in sides]


def even_out(items: Sequence[Record]) -> None:
    """Changes all conditions alike, and only in what would give the model away."""
    for name, habit in _HABITS.items():
        if any(abs(a - b) > TELLING_GAP for a, b in _shares(items, habit.applies)):
            log.say(f"all texts get {name}, which would tell the model's from people's")
            for shown in (item["shown"] for item in items if habit.applies(item["shown"]["text"])):
                shown["text"] = habit.without(shown["text"])
    with_names = _shares(items, lambda text: text[1:] != text[1:].lower())
    if any(people > TELLING_GAP and not model for people, model in with_names):
        log.warn("the model writes no name with a capital, and people do. Raters may notice.")


def check_shared_texts(items: Sequence[Record]) -> None:
    """A model may copy a person. One writer's texts in both kinds are a slip in importing."""
    texts: defaultdict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for shown in (item["shown"] for item in items):
        texts[shown["condition"], shown["source"]].add((shown["image"], shown["text"].casefold()))
    for first, second in combinations(sorted(texts), 2):
        if first[0] == second[0] or not (both := texts[first] & texts[second]):
            continue
        fewest = min(len(texts[first]), len(texts[second]))
        found = (
            f"{len(both):,} of {fewest:,} texts are in both {first[0]} and {second[0]} of their "
            f"image, as for {min(both)[0]}"
        )
        if first[1] == second[1] and len(both) > fewest / 2:
            raise CapvarError(
                f"{found}. Give each text its one `kind`: `import --kind` does not change a "
                "record that has one."
            )
        log.warn(f"{found}. Raters cannot tell those conditions apart there.")
