"""Local translation models in CTranslate2, and which of them each pair of languages gets."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
import langcodes
import orjson
from transformers import AutoConfig, AutoTokenizer
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

from capvar_cli.engine.machine import cpu_count
from capvar_cli.errors import BadRecordError, CapvarError, ModelAbsentError
from capvar_cli.generation.faults import Reply
from capvar_cli.models import hub
from capvar_cli.models.int8 import convert, ctranslate2_device
from capvar_cli.records import log
from capvar_cli.records.files import atomic_folder
from capvar_cli.text.languages import language_name, primary
from capvar_cli.text.words import split_sentences

MANIFEST = "translator.json"
LONGEST_SOURCE = 200  # tokens; a longer sentence is translated in parts
LONGEST_OUTPUT = 500  # tokens of a sentence; Marian has 512 positions
SENTENCES_PER_CALL, SENTENCES_PER_CORE = 256, 64
LEAST_READABLE_SHARE, CAPITALS_SHARE = 0.8, 0.9
_LETTERS = re.compile(r"[^\W\d_]+")
_OPUS_PAIR = re.compile(r"opus-mt-(?:tc-\w+-)?([^-]+)-([^-@]+)")
_TARGET_TAG = re.compile(r">>\w+<<")
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")
_DOTTED_I = str.maketrans("Iİ", "ıi")
_UNSPACED = frozenset({"zh", "ja"})
WAYS_OUT = (
    "Name another model or its folder with --model, use a server with --endpoint URL --model NAME, "
    "or measure the texts as they are with `capvar coverage --untranslated`."
)

# Each family's best that fits a laptop, and a smaller one for where that cannot be had.
M2M100 = ("facebook/m2m100_1.2B", "facebook/m2m100_418M")
# It knows more languages, but its licence is non-commercial.
NLLB = ("facebook/nllb-200-distilled-1.3B", "facebook/nllb-200-distilled-600M")
LOADED_AT_ONCE = 4

_INTO_ENGLISH = "ar bn cs da de es fi fr hi hu id it ja ko nl pl ru sv th tl tr uk vi zh"
_FROM_ENGLISH = "ar cs da de el es fi fr he hi hu id it nl ro ru sv sw tl uk vi zh"
# Crossmodal-3600's languages, with the end of their Opus-MT model's name, or None for no fit one.
# The choice follows chrF on FLORES-200 in Helsinki-NLP's leaderboard; `en-jap` learned from the
# Bible alone. Any other pair is tried under its plain name.
OPUS_MODELS: dict[tuple[str, str], str | None] = {
    **{(code, "en"): f"{code}-en" for code in _INTO_ENGLISH.split()},
    ("el", "en"): "tc-big-el-en",
    ("he", "en"): "tc-big-he-en",
    ("hr", "en"): "tc-big-zls-en",
    ("no", "en"): "tc-big-gmq-en",
    ("pt", "en"): "ROMANCE-en",
    ("ro", "en"): "ROMANCE-en",
    **{(code, "en"): None for code in "fa mi quz sw te".split()},
    **{("en", code): f"en-{code}" for code in _FROM_ENGLISH.split()},
    ("en", "pt"): "tc-big-en-pt",
    **{("en", code): None for code in "bn fa hr ja ko mi no pl quz te th tr".split()},
}
# Here M2M100 is well ahead of Opus-MT, which is then the second choice.
WEAK_IN_OPUS = {("en", "hi"), *((code, "en") for code in "bn hi ja ko th vi".split())}
# Where a model names one variety, and users name the language.
_NLLB_VARIETIES = {
    "ar": "arb", "fa": "pes", "sw": "swh", "no": "nob", "fil": "tgl", "quz": "quy", "qu": "quy",
    "ms": "zsm", "lv": "lvs", "sq": "als", "uz": "uzn", "az": "azj", "ne": "npi", "mn": "khk",
    "ps": "pbt", "mg": "plt", "or": "ory", "om": "gaz", "yi": "ydd", "ku": "kmr",
}  # fmt: skip
_NLLB_SCRIPTS = {"Kore": "Hang"}
_OLDER_CODES = {"fil": "tl", "nb": "no"}


def short_code(language: str) -> str:
    return _OLDER_CODES.get(primary(language), primary(language))


def _nllb_code(language: str) -> str:
    full = langcodes.Language.get(language).maximize()
    variety = _NLLB_VARIETIES.get(primary(language)) or full.to_alpha3()
    return f"{variety}_{_NLLB_SCRIPTS.get(full.script or '', full.script)}"


class Frame(NamedTuple):
    """How a model is told the languages: tokens before a sentence, and the target's start."""

    before: Sequence[str] = ()
    target_prefix: Sequence[str] = ()


def output_limit(source_tokens: int) -> int:
    """Relative to the source, so that a model that loops is stopped early."""
    return 2 * source_tokens + 12


def _convert(model: str, precision: str, folder: Path) -> None:
    config = hub.from_pretrained(AutoConfig, model)
    if not config.is_encoder_decoder:
        raise CapvarError(f"{model} is not a seq2seq model. Serve it, and use --endpoint.")
    log.say(f"converting {hub.short_name(model)} to {precision}, once")
    with hub.loading(model), atomic_folder(folder) as partial:
        convert(model, partial, precision)
        tokenizer = hub.from_pretrained(AutoTokenizer, model)
        tokenizer.save_pretrained(partial / "tokenizer")
        config.save_pretrained(partial / "tokenizer")
        (partial / MANIFEST).write_bytes(orjson.dumps({"family": config.model_type}))


class LocalTranslator:
    def __init__(self, model: str, precision: str, beams: int | None, device: str) -> None:
        self.name, self._device = hub.short_name(model), ctranslate2_device(device)
        self._folder, self._precision = hub.converted_folder(model, precision), precision
        if not self._folder.is_dir():
            _convert(model, precision, self._folder)
        with hub.loading(str(self._folder)):
            self._family = orjson.loads((self._folder / MANIFEST).read_bytes())["family"]
            self._tokenizer: Any = AutoTokenizer.from_pretrained(self._folder / "tokenizer")
        self.beams = beams or (2 if self._family in ("marian", "m2m_100") else 1)
        is_m2m = hasattr(self._tokenizer, "lang_code_to_token")
        self._is_nllb = self._family == "m2m_100" and not is_m2m
        self.frame = cache(self._frame)

    def load_weights(self) -> Any:
        with hub.loading(str(self._folder)):
            return ctranslate2.Translator(
                str(self._folder),
                device=self._device,
                compute_type="int8_float32" if self._precision == "int8" else "float32",
                # A batch for each core is faster than all cores on one batch.
                inter_threads=cpu_count(),
                intra_threads=1,
            )

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _can_read(self, text: str) -> bool:
        ids = self._ids(text)
        if self._tokenizer.unk_token_id not in ids:
            return True
        ids = [number for number in ids if number != self._tokenizer.unk_token_id]
        known = self._tokenizer.convert_ids_to_tokens(ids)
        kept, written = (sum(map(str.isalpha, letters)) for letters in ("".join(known), text))
        return kept >= LEAST_READABLE_SHARE * written

    def _marian_frame(self, source: str, target: str) -> Frame:
        named, tokenizer = _OPUS_PAIR.search(self.name), self._tokenizer
        stated = named.groups() if named else (tokenizer.source_lang, tokenizer.target_lang)
        for code, language, role in zip(stated, (source, target), ("from", "into"), strict=True):
            # A longer code can be a family of languages, which cannot be checked.
            if code and len(code) == 2 and code != short_code(language):
                raise BadRecordError(
                    f"{self.name} translates {role} `{code}`, not {language_name(language)}. "
                    "Leave out --model, or choose one for this language."
                )
        tags = {token for token in tokenizer.get_vocab() if _TARGET_TAG.fullmatch(token)}
        if not tags or (stated[1] == short_code(target) and len(tags) == 1):
            return Frame()
        code = _nllb_code(target)
        wanted = (short_code(target), code.replace("zho", "cmn"), langcodes.get(target).to_alpha3())
        known = [tag for spelling in (*wanted, code[:3]) if (tag := f">>{spelling}<<") in tags]
        if not known and stated[1] != short_code(target):
            raise self._lacks("write", target)
        return Frame(before=known[:1])

    def _language_token(self, language: str) -> str:
        token = _nllb_code(language) if self._is_nllb else f"__{short_code(language)}__"
        if self._tokenizer.convert_tokens_to_ids(token) in (None, self._tokenizer.unk_token_id):
            raise self._lacks("know", language)
        return token

    def _lacks(self, verb: str, language: str) -> BadRecordError:
        name = language_name(language)
        return BadRecordError(f"{self.name} does not {verb} {name}. Try --model or --endpoint.")

    def _frame(self, source: str, target: str) -> Frame:
        """Raises BadRecordError where the model lacks a language: it would guess silently."""
        if self._family == "marian":
            return self._marian_frame(source, target)
        if self._family == "m2m_100":
            return Frame([self._language_token(source)], [self._language_token(target)])
        if not self._can_read(langcodes.get(primary(target)).autonym()):
            raise self._lacks("have the script of", target)
        names = (language_name(primary(language)) for language in (source, target))
        return Frame(before=self._tokenizer.tokenize("translate {} to {}:".format(*names)))

    def check(self, text: str, source: str, target: str) -> None:
        self.frame(source, target)
        if not self._can_read(self._ordinary(text, primary(source))):
            raise BadRecordError(
                f"{self.name} cannot read this {language_name(source)} text: its tokeniser lacks "
                f"the script. {WAYS_OUT}"
            )
        # NLLB lacks such everyday words as 鸡 (hen) and 裙 (skirt), and would leave them out.
        ideographs = dict.fromkeys(_IDEOGRAPH.findall(text) if self._is_nllb else ())
        if lacking := "".join(word for word in ideographs if not self._can_read(word)):
            raise BadRecordError(
                f"{self.name} lacks the characters {lacking}. Use --model {M2M100[0]}."
            )

    def _usual_case(self, word: str, language: str) -> str:
        """A word in capitals as the model knows it best: dog, Paris or USA."""
        small = (word.translate(_DOTTED_I) if language in ("tr", "az") else word).lower()
        forms = {form: self._ids(form) for form in (small, word[0] + small[1:], word)}
        known = [form for form, ids in forms.items() if self._tokenizer.unk_token_id not in ids]
        if whole := [form for form in known if len(forms[form]) == 1]:
            return min(whole, key=forms.__getitem__)  # a vocabulary starts with its commonest
        if language == "de":  # its nouns have a capital
            return min(known[:2], key=lambda form: len(forms[form]), default=small)
        return small

    def _ordinary(self, sentence: str, language: str) -> str:
        """A sentence in capitals as it is usually written, since models garble capitals."""
        if sum(map(str.isupper, sentence)) <= CAPITALS_SHARE * sum(map(str.isalpha, sentence)):
            return sentence
        usual = _LETTERS.sub(lambda word: self._usual_case(word[0], language), sentence)
        start = next(at for at, letter in enumerate(sentence, 1) if letter.isupper())
        return sentence[:start] + usual[start:]

    def _parts(self, text: str, source: str) -> list[list[str]]:
        parts = []
        for sentence in split_sentences(text, primary(source)) or [text]:
            tokens = self._tokenizer.tokenize(self._ordinary(sentence, primary(source)))
            while len(tokens) > LONGEST_SOURCE:
                ends = range(LONGEST_SOURCE, LONGEST_SOURCE // 2, -1)
                commas = (end for end in ends if tokens[end - 1][-1] in ",;\u3001\uff0c")
                spaces = (end for end in ends if tokens[end].startswith("\u2581"))
                end = next(commas, None) or next(spaces, LONGEST_SOURCE)
                parts.append(tokens[:end])
                tokens = tokens[end:]
            parts.append(tokens)
        return parts

    def translate(
        self, weights: Any, texts: Sequence[str], source: str, target: str, max_tokens: int | None
    ) -> list[Reply]:
        """Sentence by sentence: given several at once, these models drop some."""
        frame, tokenizer = self.frame(source, target), self._tokenizer
        parts = [[tuple(tokens) for tokens in self._parts(text, source)] for text in texts]
        distinct = sorted(set(chain.from_iterable(parts)), key=lambda part: (len(part), part))
        written: dict[tuple[str, ...], list[str]] = {}
        for at in range(0, len(distinct), SENTENCES_PER_CALL):
            batch, skipped = distinct[at : at + SENTENCES_PER_CALL], len(frame.target_prefix)
            longest = min(max_tokens or output_limit(len(batch[-1])), LONGEST_OUTPUT)
            results = weights.translate_batch(
                [[*frame.before, *part, tokenizer.eos_token] for part in batch],
                target_prefix=[list(frame.target_prefix)] * len(batch) if skipped else None,
                beam_size=self.beams,
                max_batch_size=min(SENTENCES_PER_CORE, -(-len(batch) // cpu_count())),
                max_decoding_length=skipped + longest,
                # For a character that it lacks, NLLB would write a gap and not another word.
                disable_unk=self._is_nllb and primary(target) in _UNSPACED,
            )
            for part, result in zip(batch, results, strict=True):
                written[part] = result.hypotheses[0][skipped:]
        gap = "" if primary(target) in _UNSPACED else " "

        def joined(sentences: list[tuple[str, ...]]) -> Reply:
            pieces, room, is_cut_off = [], max_tokens, False
            for part in sentences:
                limit = output_limit(len(part)) if room is None else min(room, LONGEST_OUTPUT)
                ids = tokenizer.convert_tokens_to_ids(written[part][:limit])
                text = tokenizer.decode(ids, skip_special_tokens=True)
                pieces.append(_TARGET_TAG.sub("", text).strip())  # a group model may write >>eng<<
                is_cut_off |= len(written[part]) >= limit
                room = room and room - len(ids)
            return {"text": gap.join(pieces).strip(), "cut_off": is_cut_off}

        return list(map(joined, parts))


def family_for(languages: Iterable[str]) -> Sequence[str]:
    known = FAIRSEQ_LANGUAGE_CODES["m2m100"]
    return M2M100 if all(short_code(language) in known for language in languages) else NLLB


def _one_model_for(languages: set[str]) -> str:
    if family_for(languages) == NLLB and "zh" in map(primary, languages):
        return "--endpoint and a model that knows them all, since NLLB lacks Chinese characters"
    return f"--model {family_for(languages)[0]}"


class Router:
    """Chooses the model for each pair of languages, and says so before any is fetched."""

    def __init__(self, model: str | None, precision: str, beams: int | None, device: str) -> None:
        self._model, self._precision, self.model_for = model, precision, cache(self._choose)
        self.translator = cache(lambda name: LocalTranslator(name, precision, beams, device))
        # With many languages, the weights that are longest unused leave the memory.
        self.weights = lru_cache(LOADED_AT_ONCE)(LocalTranslator.load_weights)
        self._announced: dict[tuple[str, str], str] = {}

    def candidates(self, source: str, target: str) -> list[str]:
        """The best one first."""
        if self._model:
            return [self._model]
        pair = short_code(source), short_code(target)
        models = list(family_for(pair))
        if opus := OPUS_MODELS.get(pair, "-".join(pair)):
            models.insert(1 if pair in WEAK_IN_OPUS else 0, f"Helsinki-NLP/opus-mt-{opus}")
        return models

    def _choose(self, source: str, target: str) -> str:
        models = self.candidates(source, target)
        for model in models:
            try:
                hub.source_of(model)
                return model
            except ModelAbsentError:  # after any other fault, the next run would get another model
                if self._model:
                    raise
        raise ModelAbsentError(
            f"no model for {language_name(source)} to {language_name(target)} can be had "
            f"(tried: {', '.join(models)}). {WAYS_OUT}"
        )

    def announce(self, paths: Iterable[Sequence[str]]) -> None:
        """Each path is a text's languages, in order. Only what is new is said."""
        by_model = defaultdict(list)
        for pair in dict.fromkeys(chain.from_iterable(map(pairwise, paths))):
            if pair not in self._announced:
                by_model[self.model_for(*pair)].append(pair)
        downloads = [size for model in by_model if (size := self._announce(model, by_model[model]))]
        if len(downloads) > 1:
            log.say(f"{hub.size_in_words(sum(downloads))} to download in all")
        if len({model for (source, _), model in self._announced.items() if source != "en"}) > 1:
            log.warn(
                "languages get different translators, so a difference between them may be the "
                "translators'. For one model for all, add "
                f"{_one_model_for(set(chain.from_iterable(self._announced)))}.",
                kind="different translators",
            )

    def _announce(self, model: str, pairs: list[tuple[str, str]]) -> int | None:
        """Returns the bytes to download."""
        is_converted = hub.converted_folder(model, self._precision).is_dir()
        is_here = is_converted or model in self._announced.values()
        size, notes = 0 if is_here else hub.download_bytes(model), []
        self._announced |= dict.fromkeys(pairs, model)
        if size != 0:
            notes.append(f"{hub.size_in_words(size)} to download" if size else "to download")
        if model in NLLB:
            notes.append("for non-commercial use only")
        first_choices = {self.candidates(*pair)[0] for pair in pairs}
        notes += [f"{absent} cannot be had" for absent in sorted(first_choices - {model})]
        names = ", ".join(" to ".join(map(language_name, pair)) for pair in pairs)
        log.say(f"{names}: {hub.short_name(model)}" + (f" ({'; '.join(notes)})" if notes else ""))
        return size
