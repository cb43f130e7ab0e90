"""`score`: each record against its references."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from capvar_cli import defaults
from capvar_cli.engine.cache import content_key
from capvar_cli.errors import BadRecordError, CapvarError, UsageError, check_choice
from capvar_cli.measures.metrics import METRICS, Case
from capvar_cli.measures.references import Grouped, ReferenceFile, own_references
from capvar_cli.measures.scorer import Scorer, from_counts
from capvar_cli.models.names import check_model_name
from capvar_cli.records import fields, log
from capvar_cli.records.inclusion import is_included
from capvar_cli.records.record import Record, updated
from capvar_cli.records.signatures import signature
from capvar_cli.text.languages import primary
from capvar_cli.text.treebank import TOKENISERS


@dataclass(frozen=True)
class ScoreSettings:
    metrics: Sequence[str] = ("cider_d",)
    by: Sequence[str] = ()
    references_by: str | None = None
    tokenize: Literal["ptb", "space"] = "ptb"
    field: str = "text"
    parser: str | None = None
    baseline: str | None = None
    keep_flagged: bool = False
    resamples: int = defaults.RESAMPLES
    seed: int = 0
    images: Path | None = None
    image_model: str = defaults.GROUNDING_MODEL

    def __post_init__(self) -> None:
        for name in self.metrics:
            check_choice(name, METRICS, "--metric")
        check_choice(self.tokenize, TOKENISERS, "--tokenize")
        if self.parser:
            check_model_name(self.parser)
        check_model_name(self.image_model)


def chosen_metrics(names: Sequence[str], has_images: bool) -> list[str]:
    """Images that no metric would read bring their metrics with them."""
    if not has_images or any(name in METRICS and METRICS[name].needs_image for name in names):
        return list(names) or ["cider_d"]
    return [*names, "siglip", *["grounded"] * ("semantic" in names)]


class Corpora:
    """The records, and a corpus for each system and group of references."""

    def __init__(
        self,
        records: Iterable[Record],
        references: Iterable[Record] | None,
        settings: ScoreSettings,
        device: str,
    ) -> None:
        if settings.references_by and references is None:
            raise UsageError("--references-by groups the records of --references. Add that file.")
        self._settings = settings
        self._file = (
            None if references is None else ReferenceFile(references, settings.references_by)
        )
        self.scorer = Scorer(
            list(dict.fromkeys(settings.metrics)),
            settings.tokenize,
            settings.parser,
            device,
            settings.image_model,
        )
        self.records: list[Record] = []
        # By (references' group, system): the cases, by their record's position.
        self.cases: defaultdict[tuple[str, tuple[str, ...]], dict[int, Case]] = defaultdict(dict)
        for record in log.progress(records):
            try:
                self._add(record)
                self.records.append(record)
            except BadRecordError as error:
                self.records += log.failed(record, error)
        if self._file and self.records:
            self._file.report_unused()

    def _add(self, record: Record) -> None:
        settings = self._settings
        if not is_included(record, settings.keep_flagged):
            return
        text, system = (
            fields.string_field(record, settings.field),
            tuple(fields.group_of(record, n) for n in settings.by),
        )
        language = "en" if settings.field == "text_en" else primary(fields.language_of(record))
        if language != "en" and (english := [m for m in self.scorer.metrics.values() if m.needs]):
            raise BadRecordError(
                f"{english[0].label} reads English, and this text is in `{language}`. Run "
                "`capvar translate` on it and on its references, and add --field text_en."
            )
        fields.made_by_of(record)
        image = None if fields.lookup(record, "image") is None else fields.image_of(record)
        path = self._image_file(record) if self.scorer.needs_image else ""
        # Without an id, the file or the references say which records are about one image.
        cases = {
            group: Case(image or path or content_key(texts), text, texts, path)
            for group, texts in self._references(record, language).items()
        }
        for case in cases.values():
            self.scorer.check(case)
        for group, case in cases.items():
            self.cases[group, system][len(self.records)] = case
        log.count("scored")

    def _references(self, record: Record, language: str) -> Grouped:
        if self._file:
            return self._file.find(record, language)
        return own_references(record) if self.scorer.needs_references else {"": ()}

    def _image_file(self, record: Record) -> str:
        from capvar_cli.models.images import image_file

        return str(image_file(record, self._settings.images))

    def require_cases(self) -> None:
        if self.records and not self.cases:
            raise CapvarError("no record could be scored. Mend the errors that were reported.")

    def signature(self, **more: object) -> str:
        settings, counts = (
            self._settings,
            {len(c.references) for cases in self.cases.values() for c in cases.values()},
        )
        return signature(
            tokens=settings.tokenize,
            text=settings.field,
            references=min(counts) if len(counts) == 1 else "var",
            **self.scorer.signature(),
            **more,
        )


def score_records(
    records: Iterable[Record],
    settings: ScoreSettings = ScoreSettings(),
    *,
    references: Iterable[Record] | None = None,
    device: str = "auto",
) -> Iterator[Record]:
    """Each record with a field for each metric; with `references_by`, those in `scores[group]`."""
    corpora = Corpora(records, references, settings, device)
    scores: defaultdict[int, dict[str, Record]] = defaultdict(dict)
    for (group, _), cases in sorted(corpora.cases.items()):
        for metric, counts in corpora.scorer.counts(list(cases.values())).items():
            for position, value in zip(cases, from_counts(metric, counts).tolist(), strict=True):
                scores[position].setdefault(group, {})[metric] = None if np.isnan(value) else value
    signed = corpora.signature()
    for position, record in enumerate(corpora.records):
        if found := scores.get(position):
            added = {"scores": found} if settings.references_by else found[""]
            record = updated(
                record, **added, made_by={**fields.made_by_of(record), "score": signed}
            )
        yield record
