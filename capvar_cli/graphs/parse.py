"""`parse-sg`: add a scene graph to each record."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from capvar_cli import defaults
from capvar_cli.engine.cache import content_key
from capvar_cli.engine.engines import LOCAL
from capvar_cli.engine.stage import Stage, run_on
from capvar_cli.graphs.graph import Graph, bare_name, from_factual, join_graphs
from capvar_cli.graphs.names import as_noun, singular
from capvar_cli.graphs.parser.onepass import MANIFEST, OnePassParser
from capvar_cli.graphs.parser.reading import hedged_objects, located
from capvar_cli.graphs.parser.words import split_words, windows, words_with_stops
from capvar_cli.models.devices import placement
from capvar_cli.models.hub import check_model_name, from_pretrained, model_identity, signed_name
from capvar_cli.records import log
from capvar_cli.records.fields import english_text
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.text.quotes import MARKED_WORD, split_quotes
from capvar_cli.text.words import split_sentences

SHIPPED_PARSER = Path(__file__).parents[1] / "data" / "parser"
# The edition of what is done around the model: quotations, guesses and namesakes.
RULES = 7
PROMPT = "Generate Scene Graph: "
BATCH_SIZE = 16
MAX_OUTPUT_TOKENS = 512


def ungrounded_objects(graph: Graph, text: str) -> list[str]:
    """Objects whose last word the text has in no form, neither alone nor as two words."""
    words = split_words(text.replace("-", " "))
    joined = [first + second for first, second in pairwise(words)]
    forms = {singular(word) for word in [*words, *joined, *map(as_noun, words)]}

    def is_grounded(name: str) -> bool:
        parts = split_words(bare_name(name).replace("-", " ")) or [name]
        return singular(parts[-1]) in forms or singular("".join(parts)) in forms

    return [name for name in graph["objects"] if not is_grounded(name)]


class Seq2SeqParser:
    """One of FACTUAL's checkpoints, which write a sentence's graph token by token."""

    def __init__(self, model: str, device: str, beams: int) -> None:
        import torch
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        self._tokenizer = from_pretrained(AutoTokenizer, model)
        self._model = from_pretrained(AutoModelForSeq2SeqLM, model, dtype=torch.float32)
        self._model.to(placement(device).device)
        self.name, self._beams = signed_name(model), beams

    def _generate(self, parts: list[str]) -> Iterator[list[int]]:
        for start in range(0, len(parts), BATCH_SIZE):
            prompts = [PROMPT + part for part in parts[start : start + BATCH_SIZE]]
            inputs = self._tokenizer(prompts, padding=True, return_tensors="pt")
            yield from self._model.generate(
                **inputs.to(self._model.device),
                num_beams=self._beams,
                do_sample=False,
                max_new_tokens=MAX_OUTPUT_TOKENS,
            ).tolist()

    def results(self, texts: Sequence[str]) -> Iterator[Record]:
        split = list(map(split_quotes, texts))
        sentences = (split_sentences(MARKED_WORD.sub("", rest)) for rest, _ in split)
        parts = [[" ".join(w) for s in own for w in windows(s.split())] for own in sentences]
        distinct = sorted({part for own in parts for part in own}, key=lambda p: (len(p), p))
        generated = dict(zip(distinct, self._generate(distinct), strict=True))
        for text, (rest, quoted), own in zip(texts, split, parts, strict=True):
            outputs = [generated[part] for part in own]
            written = (self._tokenizer.decode(ids, skip_special_tokens=True) for ids in outputs)
            graph = join_graphs([from_factual(tuples, keep_numbers=True) for tuples in written])
            reading = located(graph["objects"], words_with_stops(rest))
            hedged = hedged_objects(reading, [mention.name for mention in reading.mentions])
            result: Record = {"graph": graph, "quoted": quoted, "hedged": hedged, "flags": []}
            if any(self._tokenizer.eos_token_id not in ids[1:] for ids in outputs):
                result["flags"].append("graph-cut-off")
            if ungrounded := ungrounded_objects(graph, text):
                result["ungrounded"] = ungrounded
                result["flags"].append("ungrounded")
            yield result


class ParseStage(Stage[str]):
    name = "parse-sg"
    own_flags = frozenset({"ungrounded", "graph-cut-off"})

    def __init__(
        self, model: str | None = None, device: str = "auto", beams: int = defaults.PARSER_BEAMS
    ) -> None:
        self._model, self._beams = model or str(SHIPPED_PARSER), beams
        check_model_name(self._model)
        self._is_one_pass = Path(self._model, MANIFEST).exists()
        self.batch_size = 1024 if self._is_one_pass else 64
        self.device = "cpu" if self._is_one_pass and device == "auto" else device

    @cached_property
    def _parser(self) -> OnePassParser | Seq2SeqParser:
        if self._is_one_pass:
            return OnePassParser(Path(self._model), self.device)
        return Seq2SeqParser(self._model, self.device, self._beams)

    @property
    def parser_name(self) -> str:
        return self._parser.name

    def signature(self, task: str, result: Record) -> str:
        return self._signature

    @cached_property
    def _signature(self) -> str:
        if isinstance(self._parser, OnePassParser):
            return signature(model=self._parser.name, rules=RULES, cpu=self._parser.arithmetic())
        return signature(model=self._parser.name, rules=RULES, beams=self._beams)

    @cached_property
    def _identity(self) -> str:
        """A one-pass parser's signature has its digest, wherever it is installed."""
        return self._signature + ("" if self._is_one_pass else model_identity(self._model))

    def cache_key(self, task: str) -> str:
        return content_key(self.name, self._identity, task)

    def task(self, record: Record) -> str:
        return english_text(record)

    def run(self, tasks: Sequence[str]) -> Iterator[tuple[str, Record]]:
        return zip(tasks, self._parser.results(tasks), strict=True)

    def finish(self, record: Record) -> Record:
        flags = record.get("flags", ())
        if "ungrounded" not in flags:
            record.pop("ungrounded", None)  # from an earlier parse
        log.count("with an empty graph", not record["graph"]["objects"])
        log.count("with ungrounded objects", "ungrounded" in flags)
        log.count("with a graph cut off", "graph-cut-off" in flags)
        return record


def parse_graphs(records: Iterable[Record], use_cache: bool = True) -> Iterator[Record]:
    """With the shipped parser, for the commands that parse texts of their own."""
    return run_on(LOCAL, ParseStage, records, use_cache)
