"""Choose the local model for each pair of languages, and say so before any is fetched."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from capvar_cli.errors import ModelAbsentError
from capvar_cli.generation.frames import short_code
from capvar_cli.generation.local_translator import WAYS_OUT, LocalTranslator
from capvar_cli.models.hub import check_obtainable, download_bytes, size_in_words
from capvar_cli.models.names import converted_folder, short_name
from capvar_cli.records import log
from capvar_cli.text.languages import language_name, primary

MULTILINGUAL = "facebook/m2m100_418M"
# It knows more languages, but its licence is non-commercial.
WIDEST = "facebook/nllb-200-distilled-600M"
# It translates these two languages passably, and invents objects in others.
LAST_RESORT, LAST_RESORT_LANGUAGES = "google/flan-t5-base", frozenset({"de", "fr", "en"})
LOADED_AT_ONCE = 4

_INTO_ENGLISH = "ar bn cs da de es fi fr hi hu id it ja ko nl pl ru sv th tl tr uk vi zh"
_FROM_ENGLISH = "ar cs da de el es fi fr he hi hu id it nl ro ru sv sw tl uk vi zh"
# Crossmodal-3600's languages, with the end of their Opus-MT model's name, or None for no fit one.
# docs/generation.md has the reasons. Any other pair is tried under its plain name.
OPUS_MODELS: dict[tuple[str, str], str | None] = {
    **{(code, "en"): f"{code}-en" for code in _INTO_ENGLISH.split()},
    **{("el", "en"): "tc-big-el-en", ("he", "en"): "tc-big-he-en"},
    **{("hr", "en"): "tc-big-zls-en", ("no", "en"): "tc-big-gmq-en"},
    **{("pt", "en"): "ROMANCE-en", ("ro", "en"): "ROMANCE-en"},
    **{(code, "en"): None for code in "fa mi quz sw te".split()},
    **{("en", code): f"en-{code}" for code in _FROM_ENGLISH.split()},
    ("en", "pt"): "tc-big-en-pt",
    **{("en", code): None for code in "bn fa hr ja ko mi no pl quz te th tr".split()},
}


@dataclass(frozen=True)
class Route:
    model: str
    is_fallback: bool = False


def one_model_for(languages: Iterable[str]) -> str:
    from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

    known = FAIRSEQ_LANGUAGE_CODES["m2m100"]
    return MULTILINGUAL if all(short_code(language) in known for language in languages) else WIDEST


def default_routes(source: str, target: str) -> list[Route]:
    pair = short_code(source), short_code(target)
    opus = OPUS_MODELS.get(pair, "-".join(pair))
    routes = [Route(f"Helsinki-NLP/opus-mt-{opus}")] if opus else []
    routes.append(Route(one_model_for(pair)))
    languages = {primary(source), primary(target)}
    if "en" in languages and languages <= LAST_RESORT_LANGUAGES:
        routes.append(Route(LAST_RESORT, is_fallback=True))
    return routes


class Router:
    def __init__(self, model: str | None, precision: str, beams: int | None, device: str) -> None:
        self._model, self._precision = model, precision
        self._options = precision, beams, device
        self._routes: dict[tuple[str, str], Route] = {}
        self._translators: dict[str, LocalTranslator] = {}
        self._is_absent: dict[str, bool] = {}
        self._in_memory: list[str] = []
        self._announced: dict[tuple[str, str], str] = {}

    def translator(self, model: str) -> LocalTranslator:
        if model not in self._translators:
            self._translators[model] = LocalTranslator(model, *self._options)
        return self._translators[model]

    def loaded(self, model: str) -> LocalTranslator:
        """For translating. With many languages, the weights longest unused leave the memory."""
        self._in_memory = [*(name for name in self._in_memory if name != model), model]
        if len(self._in_memory) > LOADED_AT_ONCE:
            self._translators[self._in_memory.pop(0)].unload()
        return self.translator(model)

    def _is_converted(self, model: str) -> bool:
        return converted_folder(model, self._precision).is_dir()

    def _can_be_had(self, model: str) -> bool:
        """Any fault but the model's absence is raised: the next run would get another model."""
        if model not in self._is_absent:
            try:
                if not self._is_converted(model):
                    check_obtainable(model)
                self._is_absent[model] = False
            except ModelAbsentError:
                if self._model:
                    raise
                self._is_absent[model] = True
        return not self._is_absent[model]

    def route(self, source: str, target: str) -> Route:
        if (source, target) not in self._routes:
            routes = [Route(self._model)] if self._model else default_routes(source, target)
            if not (route := next((r for r in routes if self._can_be_had(r.model)), None)):
                raise ModelAbsentError(
                    f"no model for {language_name(source)} to {language_name(target)} can be had "
                    f"(tried: {', '.join(route.model for route in routes)}). {WAYS_OUT}"
                )
            self._routes[source, target] = route
        return self._routes[source, target]

    def announce(self, journeys: Iterable[Sequence[str]]) -> None:
        """Each journey is a text's languages, in order. Only what is new is said."""
        legs = dict.fromkeys(leg for languages in journeys for leg in pairwise(languages))
        by_route = defaultdict(list)
        for leg in (leg for leg in legs if leg not in self._announced):
            by_route[self.route(*leg)].append(leg)
        downloads = [self._announce(route, served) for route, served in by_route.items()]
        if sum(map(bool, downloads)) > 1:
            log.say(f"{size_in_words(sum(downloads))} to download in all")
        into_english = {leg: model for leg, model in self._announced.items() if leg[0] != "en"}
        if len(set(into_english.values())) > 1:
            model = one_model_for(language for leg in self._announced for language in leg)
            log.warn(
                "languages get different translators, so a difference between them may be the "
                f"translators'. For one model for all, add --model {model}.",
                kind="different translators",
            )

    def _announce(self, route: Route, legs: list[tuple[str, str]]) -> int:
        """Returns the bytes to download."""
        is_new = route.model not in self._announced.values()
        size = download_bytes(route.model) if is_new and not self._is_converted(route.model) else 0
        self._announced |= dict.fromkeys(legs, route.model)
        notes = (
            [] if size == 0 else [f"{size_in_words(size)} to download" if size else "to download"]
        )
        if route.model == WIDEST:
            notes.append("for non-commercial use only")
        first_choices = {
            route.model if self._model else default_routes(*leg)[0].model for leg in legs
        }
        notes += [f"{model} cannot be had" for model in sorted(first_choices - {route.model})]
        pairs = ", ".join(" to ".join(map(language_name, leg)) for leg in legs)
        log.say(f"{pairs}: {short_name(route.model)}" + f" ({'; '.join(notes)})" * bool(notes))
        if route.is_fallback:
            log.say(
                f"WARNING: {MULTILINGUAL} cannot be had either. {route.model} is worse, and can "
                "invent objects. Its records are flagged `fallback-model`.",
                always=True,
            )
        return size or 0
