"""A local translation model in CTranslate2."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import ctranslate2
import langcodes
import orjson

from capvar_cli.engine.machine import cpu_count
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.generation.frames import Frame, frame_for
from capvar_cli.generation.reply import Reply
from capvar_cli.models.hub import loading
from capvar_cli.models.int8 import convert, ctranslate2_device
from capvar_cli.models.names import converted_folder, short_name
from capvar_cli.records import log
from capvar_cli.records.files import atomic_folder
from capvar_cli.text.languages import language_name, primary
from capvar_cli.text.sentences import split_sentences

MANIFEST = "translator.json"
LONGEST_SOURCE = 200  # tokens; a longer sentence is translated in parts
LONGEST_OUTPUT = 500  # tokens of a sentence; Marian has 512 positions
SENTENCES_PER_CALL = 256
SENTENCES_PER_CORE = 64
LEAST_READABLE_SHARE = 0.8
_UNSPACED = frozenset({"zh", "ja"})
WAYS_OUT = (
    "Name another model or its folder with --model, use a server with --endpoint URL --model NAME, "
    "or measure the texts as they are with `capvar coverage --untranslated`."
)


def output_limit(source_tokens: int) -> int:
    """Relative to the source, so that a model that loops is stopped early."""
    return 2 * source_tokens + 12


def fetch_translator(model: str, precision: str = "int8") -> Path:
    """The folder with the converted model, which is made on first use."""
    folder = converted_folder(model, precision)
    if not folder.is_dir():
        with loading(model):
            from transformers import AutoConfig, AutoTokenizer

            config = AutoConfig.from_pretrained(model)
            if not config.is_encoder_decoder:
                raise CapvarError(f"{model} is not a seq2seq model. Serve it, and use --endpoint.")
            log.say(f"converting {short_name(model)} to {precision}, once")
            with atomic_folder(folder) as partial:
                convert(model, partial, precision)
                AutoTokenizer.from_pretrained(model).save_pretrained(partial / "tokenizer")
                config.save_pretrained(partial / "tokenizer")
                (partial / MANIFEST).write_bytes(orjson.dumps({"family": config.model_type}))
    return folder


class LocalTranslator:
    def __init__(self, model: str, precision: str, beams: int | None, device: str) -> None:
        self.name, self._precision = short_name(model), precision
        self._device = ctranslate2_device(device)
        self._folder = fetch_translator(model, precision)
        with loading(str(self._folder)):
            from transformers import AutoTokenizer

            self._family = orjson.loads((self._folder / MANIFEST).read_bytes())["family"]
            self._tokenizer: Any = AutoTokenizer.from_pretrained(self._folder / "tokenizer")
        self.beams = beams or (2 if self._family in ("marian", "m2m_100") else 1)
        self.frame = cache(self._frame)

    @cached_property
    def _model(self) -> Any:
        with loading(str(self._folder)):
            return ctranslate2.Translator(
                str(self._folder),
                device=self._device,
                compute_type="int8_float32" if self._precision == "int8" else "float32",
                # A batch for each core is faster than all cores on one batch.
                inter_threads=cpu_count(),
                intra_threads=1,
            )

    def unload(self) -> None:
        vars(self).pop("_model", None)

    def _can_read(self, text: str) -> bool:
        ids = self._tokenizer.encode(text, add_special_tokens=False)
        if self._tokenizer.unk_token_id not in ids:
            return True
        known = self._tokenizer.convert_ids_to_tokens(
            [i for i in ids if i != self._tokenizer.unk_token_id]
        )
        kept, written = (sum(map(str.isalpha, letters)) for letters in ("".join(known), text))
        return kept >= LEAST_READABLE_SHARE * written

    def _frame(self, source: str, target: str) -> Frame:
        frame = frame_for(self._family, self._tokenizer, self.name, source, target)
        if frame.instruction and not self._can_read(langcodes.get(primary(target)).autonym()):
            raise BadRecordError(
                f"{self.name} cannot write {language_name(target)}: its tokeniser lacks the "
                "script. Use another --model or --endpoint."
            )
        return frame

    def check(self, text: str, source: str, target: str) -> None:
        self.frame(source, target)
        if not self._can_read(text):
            raise BadRecordError(
                f"{self.name} cannot read this {language_name(source)} text: its tokeniser lacks "
                f"the script. {WAYS_OUT}"
            )

    def _parts(self, text: str, source: str) -> list[list[str]]:
        parts = []
        for sentence in split_sentences(text, primary(source)) or [text]:
            tokens = self._tokenizer.tokenize(sentence)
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
        self, texts: Sequence[str], source: str, target: str, max_tokens: int | None = None
    ) -> list[Reply]:
        """Sentence by sentence: given several at once, these models drop some."""
        frame, tokenizer = self.frame(source, target), self._tokenizer
        start = [*frame.before, *tokenizer.tokenize(frame.instruction.rstrip())]
        parts = [[tuple(tokens) for tokens in self._parts(text, source)] for text in texts]
        distinct = sorted(set(chain.from_iterable(parts)), key=lambda part: (len(part), part))
        written: dict[tuple[str, ...], list[str]] = {}
        for at in range(0, len(distinct), SENTENCES_PER_CALL):
            batch, skipped = distinct[at : at + SENTENCES_PER_CALL], len(frame.target_prefix)
            longest = min(max_tokens or output_limit(len(batch[-1])), LONGEST_OUTPUT)
            results = self._model.translate_batch(
                [[*start, *part, tokenizer.eos_token] for part in batch],
                target_prefix=[list(frame.target_prefix)] * len(batch) if skipped else None,
                beam_size=self.beams,
                max_batch_size=min(SENTENCES_PER_CORE, -(-len(batch) // cpu_count())),
                max_decoding_length=skipped + longest,
            )
            for part, result in zip(batch, results, strict=True):
                written[part] = result.hypotheses[0][skipped:]
        gap = "" if primary(target) in _UNSPACED else " "

        def joined(sentences: list[tuple[str, ...]]) -> Reply:
            pieces, room, is_cut_off = [], max_tokens, False
            for part in sentences:
                limit = output_limit(len(part)) if room is None else min(room, LONGEST_OUTPUT)
                ids = tokenizer.convert_tokens_to_ids(written[part][:limit])
                pieces.append(tokenizer.decode(ids, skip_special_tokens=True).strip())
                is_cut_off |= len(written[part]) >= limit
                room = room and room - len(ids)
            return {"text": gap.join(pieces).strip(), "cut_off": is_cut_off}

        return list(map(joined, parts))
