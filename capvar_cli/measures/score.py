"""`score`: each record against its references, as a command and as a scorer of pycocoevalcap's."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np

from capvar_cli import defaults
from capvar_cli.engine.cache import content_key
from capvar_cli.errors import BadRecordError, CapvarError, UsageError, check_choice
from capvar_cli.measures import listed_texts
from capvar_cli.measures.metrics import METRICS, Case, Context, Scorer, from_counts
from capvar_cli.measures.metrics.facts import Facts, facts_of
from capvar_cli.measures.metrics.ngrams import ORDERS, bleu
from capvar_cli.records import fields, log
from capvar_cli.records.kinds import TextRecord
from capvar_cli.records.record import Located, Record, updated, where
from capvar_cli.records.signatures import signature
from capvar_cli.records.streams import WHOLE, Shard
from capvar_cli.text.english import is_foreign
from capvar_cli.text.languages import primary
from capvar_cli.text.plain import plain_text
from capvar_cli.text.treebank import TOKENISERS
from capvar_cli.text.words import words_of

# Texts by the group of references that they belong to; "" where there is only one.
Grouped = dict[str, tuple[str, ...]]
Captions = Mapping[Any, Any]  # by image, as pycocoevalcap has them

# CIDEr-D falls to a tenth where two texts differ by 13 words, as texts over this length often do.
LONG_TEXT, LONG_SHARE = 40, 0.1


def chosen_metrics(names: list[str], has_images: bool, has_facts: bool) -> list[str]:
    """Images and facts that no metric would read bring their metrics with them."""
    for name in names:
        check_choice(name, METRICS, "--metric")
    if has_facts and not any(METRICS[name].needs_facts for name in names):
        names = [*names, "stated"]
    if has_images and not any(METRICS[name].needs_image for name in names):
        return [*names, "siglip", "grounded"] if "semantic" in names else [*names, "siglip"]
    return names


def _are_long(texts: list[object]) -> bool:
    lengths = (len(words_of(t)) for t in texts if isinstance(t, str) and len(t) > 2 * LONG_TEXT)
    return sum(length > LONG_TEXT for length in lengths) > LONG_SHARE * len(texts)


def default_metric(records: list[Record], field: str, references: list[Record] | None) -> str:
    """`stated` for facts, CIDEr-D for short texts, and `semantic` for long ones."""
    own = [record["references"] for record in records if record.get("references") is not None]
    if references is None and not own and any(record.get("facts") for record in records):
        return "stated"
    by_source = defaultdict(list)
    for record in filter(fields.is_usable, records):
        by_source[str(record.get("source"))].append(fields.lookup(record, field))
    given = [text for listed in (*own, references or []) for text in _texts(listed)]
    if not any(map(_are_long, [given, *by_source.values()])):
        return "cider_d"
    reason = f"CIDEr-D is near 0 for texts of over {LONG_TEXT} words, as many of these are"
    languages = {str(r.get("lang") or "en").lower()[:2] for r in records}
    if field != "text_en" and languages != {"en"}:
        raise UsageError(
            f"{reason}, and `semantic` reads only English. Run `capvar translate` and add "
            "--field text_en, or choose a --metric, such as rouge_l."
        )
    log.say(f"{reason}, so the metric is `semantic`.")
    return "semantic"


def _own_references(record: Record) -> Grouped:
    if record.get("references") is None:
        raise fields.missing_field(record, "references", "Add some, or use --references FILE.")
    if texts := listed_texts(record, "references"):
        return {"": tuple(sorted(texts))}
    raise BadRecordError("`references` is empty, so there is nothing to score against.")


class ReferenceFile:
    """The records of --references, which are joined to the candidates by image."""

    def __init__(self, records: Iterable[Record], by: str | None, keep_flagged: bool) -> None:
        self._by_image: defaultdict[str, list[tuple[str, Record]]] = defaultdict(list)
        self._used: set[str] = set()
        for record in records:
            try:
                if not fields.is_usable(record, keep_flagged) or not fields.text_of(record).strip():
                    log.count("references left out as empty, failed or flagged")
                    continue
                fields.language_of(record)
                group = fields.group_of(record, by) if by else ""
                self._by_image[fields.image_of(record)].append((group, record))
            except BadRecordError as error:
                log.failed(record, error)

    def find(self, candidate: Record, language: str) -> Grouped:
        image, found = fields.image_of(candidate), defaultdict(list)
        for group, reference in self._by_image.get(image, ()):
            stated = ((candidate.get(name), reference.get(name)) for name in ("kind", "pair"))
            if all(wanted == other or None in (wanted, other) for wanted, other in stated):
                found[group].append(_text_in(reference, language))
        if not found:
            raise BadRecordError(
                f"the image {image} has no reference of this `kind` and `pair`. Check that both "
                "files use the same image ids."
            )
        self._used.add(image)
        return {group: tuple(sorted(texts)) for group, texts in found.items()}

    def report_unused(self, shard: Shard) -> None:
        if unused := sorted(filter(shard.has_image, self._by_image.keys() - self._used)):
            log.count("images with references but no candidate", len(unused))
            named = ", ".join([*unused[:5], "..."] if unused[5:] else unused)
            log.warn(f"these images have references but no candidate: {named}.")


def _text_in(reference: Record, language: str) -> str:
    if primary(fields.language_of(reference)) == language:
        return fields.text_of(reference)
    if not fields.is_translated(reference, f"text_{language}"):
        raise BadRecordError(
            f"the reference at {where(reference)} is not in `{language}`, as this text is. "
            f"Run `capvar translate --to {language}` on the references, or leave those out."
        )
    return fields.string_field(reference, f"text_{language}")


@dataclass
class Corpora:
    """The records to score, as a corpus for each system and group of references."""

    scorer: Scorer
    references: ReferenceFile | None
    text_field: str
    by: Sequence[str]
    images: Path | None
    keep_flagged: bool
    facts: Facts | None = None  # of --facts
    shard: Shard = WHOLE
    records: list[Record] = field(default_factory=list)
    # By (references' group, system): the cases, by their record's position.
    cases: dict[tuple[str, tuple[str, ...]], dict[int, Case]] = field(default_factory=dict)

    def read(self, records: Iterable[Record]) -> None:
        for metric in self.scorer.metrics.values():
            if metric.needs_corpus and self.shard != WHOLE:
                raise UsageError(f"{metric.label} depends on all the texts. Leave out --shard.")
        for record in log.progress(self.shard.of(records)):
            try:
                if fields.is_included(record, self.keep_flagged):
                    self._add(record)
                self.records.append(record)
            except BadRecordError as error:
                self.records += log.failed(record, error)
        if self.references and self.records:
            self.references.report_unused(self.shard)

    def _add(self, record: Record) -> None:
        text = fields.string_field(record, self.text_field)
        system = tuple(fields.group_of(record, name) for name in self.by)
        language = "en" if self.text_field == "text_en" else primary(fields.language_of(record))
        metrics = self.scorer.metrics.values()
        english = [metric for metric in metrics if metric.needs == "english"]
        if english and language != "en":
            raise BadRecordError(
                f"{english[0].label} reads English, and this text is in `{language}`. Run "
                "`capvar translate` on it and on its references, and add --field text_en."
            )
        if english and self.text_field != "text_en":  # text without `lang` has to look English
            fields.english_text({"text": text, "lang": record.get("lang")})
        fields.made_by_of(record)
        image = None if fields.lookup(record, "image") is None else fields.image_of(record)
        path = ""
        if any(metric.needs_image for metric in metrics):
            from capvar_cli.models.images import image_file

            path = str(image_file(record, self.images))
        grouped: Grouped = {"": ()}
        if self.references:
            grouped = self.references.find(record, language)
        elif any(metric.needs_references for metric in metrics):
            grouped = _own_references(record)
        if self.scorer.context.tokenize != "space":  # which, like pycocoevalcap, changes no text
            text = plain_text(text)
            grouped = {group: tuple(map(plain_text, texts)) for group, texts in grouped.items()}
        facts = facts_of(record, self.facts) if any(m.needs_facts for m in metrics) else ()
        # Without an id, the file or the references say which records are about one image.
        cases = {
            group: Case(image or path or content_key(texts, facts), text, texts, path, facts)
            for group, texts in grouped.items()
        }
        for own in (text, *chain(*grouped.values())) if english else ():
            if is_foreign(own, said_to_be_english=True):
                raise BadRecordError(f"{own[:40]!r} is not English. Run `capvar translate`.")
        for metric, case in product(metrics, cases.values()):
            metric.check(case)
        for group, case in cases.items():
            self.cases.setdefault((group, system), {})[len(self.records)] = case
        log.count("scored")

    def signature(self, **more: object) -> str:
        counts = {len(case.references) for cases in self.cases.values() for case in cases.values()}
        stated = {"tokens": self.scorer.context.tokenize, "text": self.text_field}
        references = min(counts) if len(counts) == 1 else "var"
        return signature(**stated, references=references, **self.scorer.signature(), **more)


def score_records(records: Iterable[Record], corpora: Corpora) -> Iterator[TextRecord]:
    """Each record with a field for each metric; with groups of references, in `scores[group]`."""
    corpora.read(records)
    scores: defaultdict[int, dict[str, Record]] = defaultdict(dict)
    for (group, _), cases in sorted(corpora.cases.items()):
        listed = list(cases.values())
        for metric, counts in corpora.scorer.counts(listed).items():
            values = from_counts(metric, counts).tolist()
            details = corpora.scorer.metrics[metric].details(listed)
            for position, value, more in zip(cases, values, details, strict=True):
                own = scores[position].setdefault(group, {})
                own |= {**more, metric: None if np.isnan(value) else value}
    signed = {"score": corpora.signature()}
    for position, record in enumerate(corpora.records):
        if found := scores.get(position):
            added: Record = found.get("", {"scores": found})
            record = updated(record, **added, made_by=fields.made_by_of(record) | signed)
        yield cast(TextRecord, record)


def _texts(captions: Any) -> list[Any]:
    listed = captions if isinstance(captions, list | tuple) else [captions]
    return [fields.lookup(one, "text") if isinstance(one, dict) else one for one in listed]


class CocoScorer:
    """One metric, with pycocoevalcap's `compute_score(gts, res)` and `method()`.

    Its models are loaded once. Like pycocoevalcap's, it takes texts as already tokenised, unless
    `tokenize` is "ptb". `images` is the images' folder, or the file of each id.
    """

    def __init__(
        self,
        metric: str = "cider_d",
        *,
        tokenize: str = "space",
        images: str | Path | Mapping[Any, str | Path] | None = None,
        model: str | None = None,
        image_model: str = defaults.GROUNDING_MODEL,
        device: str = "auto",
        quiet: bool = False,
    ) -> None:
        check_choice(metric, METRICS, "the metric")
        check_choice(tokenize, TOKENISERS, "tokenize")
        if METRICS[metric].needs_facts:
            raise UsageError(f"`{metric}` needs facts, which `gts` cannot hold. Call capvar.score.")
        self._metric = metric
        self._log = log.RunLog("score", quiet, on_error="stop")
        self._files = images if isinstance(images, Mapping) else {}
        self._folder = Path(images) if isinstance(images, str | PathLike) else None
        # A training loop's texts never come again, but its images do.
        context = Context(tokenize, model, device, image_model, METRICS[metric].needs_image)
        with log.using(self._log):
            self._scorer = Scorer([metric], context)

    def method(self) -> str:
        return METRICS[self._metric].label

    def _record(self, image: Hashable, references: Any, candidates: Any) -> Record:
        place, texts = f"the image {image!r}", _texts(candidates)
        if len(texts) != 1:
            raise CapvarError(f"{place}: `res` has {len(texts)} texts. Give it exactly one.")
        record = {"image": str(image), "path": str(self._files.get(image, ""))}
        return Located({**record, "text": texts[0], "references": _texts(references)}, place)

    def compute_score(self, gts: Captions | None, res: Captions) -> tuple[Any, Any]:
        """The corpus's score, and an array with each image's, in the order of `gts`.

        For `bleu`, each is a list of those for n from 1 to 4.
        """
        gts = gts or {image: [] for image in res}
        if odd := [image for image in (*gts, *res) if image not in gts or image not in res]:
            side = "gts" if odd[0] in gts else "res"
            raise CapvarError(f"only `{side}` has the image {odd[0]!r}. Give both the same ids.")
        if not res:
            raise CapvarError("`res` is empty, so there is nothing to score.")
        self._scorer.forget()
        corpora = Corpora(self._scorer, None, "text", [], self._folder, keep_flagged=True)
        with log.using(self._log):
            corpora.read(self._record(image, gts[image], res[image]) for image in gts)
            counts = self._scorer.counts(list(corpora.cases["", ()].values()))[self._metric]
        total = counts.sum(0, keepdims=True)
        if self._metric == "bleu":
            orders = range(1, ORDERS + 1)
            each = [bleu(counts, order).tolist() for order in orders]
            return [bleu(total, order).item() for order in orders], each
        return from_counts(self._metric, total).item(), from_counts(self._metric, counts)
