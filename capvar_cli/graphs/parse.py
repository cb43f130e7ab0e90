"""`parse-sg`: add a scene graph to each record."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from capvar_cli.engine.cache import content_key
from capvar_cli.engine.engines import LOCAL, Engine
from capvar_cli.engine.stage import Stage, run_on
from capvar_cli.graphs.graph import Graph, bare_name, from_factual, join_graphs
from capvar_cli.graphs.names import as_noun, singular
from capvar_cli.graphs.parser.onepass import MANIFEST, OnePassParser
from capvar_cli.graphs.parser.reading import hedged_objects, located
from capvar_cli.graphs.parser.words import split_words, windows, words_with_stops
from capvar_cli.models.devices import torch_device
from capvar_cli.models.hub import loading
from capvar_cli.models.names import check_model_name, model_identity, short_name
from capvar_cli.records import log
from capvar_cli.records.fields import english_text
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.text.quotes import MARKED_WORD, split_quotes
from capvar_cli.text.words import split_sentences

PROMPT = "Generate Scene Graph: "
BATCH_SIZE = 16
MAX_OUTPUT_TOKENS = 512


class Seq2SeqParser:
    def __init__(self, model: str, device: str = "auto", beams: int = 5) -> None:
        with loading(model):
            import torch
            from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

            self._tokenizer: Any = AutoTokenizer.from_pretrained(model)
            self._model: Any = AutoModelForSeq2SeqLM.from_pretrained(model, dtype=torch.float32)
        self._model.to(torch_device(device))
        self._beams = beams
        self.name = short_name(model)
        # The sentences of the last call whose graphs did not end within the limit.
        self.cut_off: set[str] = set()

    def parse(self, sentences: Sequence[str]) -> list[Graph]:
        parts = [[" ".join(words) for words in windows(text.split())] for text in sentences]
        distinct = sorted(
            {part for of_sentence in parts for part in of_sentence}, key=lambda p: (len(p), p)
        )
        graphs, unfinished = {}, set()
        for start in range(0, len(distinct), BATCH_SIZE):
            batch = distinct[start : start + BATCH_SIZE]
            inputs = self._tokenizer([PROMPT + p for p in batch], padding=True, return_tensors="pt")
            outputs = self._model.generate(
                **inputs.to(self._model.device),
                num_beams=self._beams,
                do_sample=False,
                max_new_tokens=MAX_OUTPUT_TOKENS,
            )
            for part, ids in zip(batch, outputs.tolist(), strict=True):
                written = self._tokenizer.decode(ids, skip_special_tokens=True)
                graphs[part] = from_factual(written, keep_numbers=True)
                if self._tokenizer.eos_token_id not in ids[1:]:
                    unfinished.add(part)
        self.cut_off = {
            s
            for s, of_sentence in zip(sentences, parts, strict=True)
            if unfinished & set(of_sentence)
        }
        return [join_graphs([graphs[part] for part in of_sentence]) for of_sentence in parts]


SHIPPED_PARSER = Path(__file__).parents[1] / "data" / "parser"
# The edition of what is done around the model: quotations, guesses and namesakes.
RULES = 3


def ungrounded_objects(graph: Graph, text: str) -> list[str]:
    """Objects whose last word the text has in no form, neither alone nor as two words."""
    words = split_words(text.replace("-", " "))
    joined = [first + second for first, second in pairwise(words)]
    forms = {singular(word) for word in [*words, *joined, *map(as_noun, words)]}

    def is_grounded(name: str) -> bool:
        parts = split_words(bare_name(name).replace("-", " ")) or [name]
        return singular(parts[-1]) in forms or singular("".join(parts)) in forms

    return [name for name in graph["objects"] if not is_grounded(name)]


def _by_sentence(parser: Seq2SeqParser, texts: Sequence[str]) -> Iterator[tuple[str, Record]]:
    split = list(map(split_quotes, texts))
    sentences = [split_sentences(MARKED_WORD.sub("", rest)) for rest, _ in split]
    distinct = list(dict.fromkeys(sentence for of_text in sentences for sentence in of_text))
    graphs = dict(zip(distinct, parser.parse(distinct), strict=True))
    for text, (rest, quoted), of_text in zip(texts, split, sentences, strict=True):
        graph = join_graphs([graphs[sentence] for sentence in of_text])
        reading = located(graph["objects"], words_with_stops(rest))
        hedged = hedged_objects(reading, [mention.name for mention in reading.mentions])
        result: Record = {"graph": graph, "quoted": quoted, "hedged": hedged}
        result["flags"] = ["graph-cut-off"] if parser.cut_off & set(of_text) else []
        if ungrounded := ungrounded_objects(result["graph"], text):
            result["ungrounded"] = ungrounded
            result["flags"].append("ungrounded")
        yield text, result


class ParseStage(Stage[str]):
    name = "parse-sg"
    own_flags = frozenset({"ungrounded", "graph-cut-off"})

    def __init__(self, model: str | None = None, device: str = "auto", beams: int = 5) -> None:
        self._model, self._device, self._beams = model or str(SHIPPED_PARSER), device, beams
        check_model_name(self._model)
        self._is_one_pass = Path(self._model, MANIFEST).exists()
        self.batch_size = 1024 if self._is_one_pass else 64
        self.device = "cpu" if self._is_one_pass and device == "auto" else device

    @cached_property
    def _parser(self) -> OnePassParser | Seq2SeqParser:
        if self._is_one_pass:
            return OnePassParser(Path(self._model), self._device)
        return Seq2SeqParser(self._model, self._device, self._beams)

    @property
    def parser_name(self) -> str:
        return self._parser.name

    def signature(self, task: str) -> str:
        return self._signature

    @cached_property
    def _signature(self) -> str:
        if isinstance(self._parser, OnePassParser):
            return signature(model=self._parser.name, rules=RULES, cpu=self._parser.arithmetic)
        return signature(model=self._parser.name, rules=RULES, beams=self._beams)

    @cached_property
    def _identity(self) -> str:
        """The shipped parser's signature has its digest, wherever it is installed."""
        return self.signature("") + ("" if self._is_one_pass else model_identity(self._model))

    def cache_key(self, task: str) -> str:
        return content_key(self.name, self._identity, task)

    def task(self, record: Record) -> str:
        return english_text(record)

    def run(self, tasks: Sequence[str]) -> Iterator[tuple[str, Record]]:
        if isinstance(self._parser, OnePassParser):
            return zip(tasks, self._parser.results(tasks), strict=True)
        return _by_sentence(self._parser, tasks)

    def finish(self, record: Record) -> Record:
        flags = record.get("flags", ())
        if "ungrounded" not in flags:
            record.pop("ungrounded", None)  # from an earlier parse
        log.count("with an empty graph", not record["graph"]["objects"])
        log.count("with ungrounded objects", "ungrounded" in flags)
        log.count("with a graph cut off", "graph-cut-off" in flags)
        return record


def _stage(model: str | None, device: str, beams: int) -> ParseStage:
    return ParseStage(model, device, beams)


def parse_graphs(
    records: Iterable[Record],
    *,
    model: str | None = None,
    device: str = "auto",
    beams: int = 5,
    use_cache: bool = True,
    engine: Engine = LOCAL,
) -> Iterator[Record]:
    return run_on(engine, partial(_stage, model, device, beams), records, use_cache)
