"""`audit`: one record for each use of an image, with what is wrong with its alt text."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from capvar_cli.alttext.baseline import Baseline, page_of
from capvar_cli.alttext.file_names import picture_of
from capvar_cli.alttext.likeness import Likeness, caption_likeness, model
from capvar_cli.alttext.phrases import folded
from capvar_cli.alttext.rules import RULES, SEVERITIES, AuditSettings, findings, is_hollow
from capvar_cli.alttext.sources.comments import EVERY_RULE
from capvar_cli.errors import BadRecordError
from capvar_cli.records import fields, log
from capvar_cli.records.groups import Groups
from capvar_cli.records.inclusion import has_failed
from capvar_cli.records.kinds import require_kind
from capvar_cli.records.log import EARLIER_ERRORS, FAILED
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.signatures import signature
from capvar_cli.records.spool import Spool
from capvar_cli.text.languages import primary

if TYPE_CHECKING:
    from capvar_cli.alttext.fit import Fit

_OF_ONE_TEXT = ("text", "kind", "id", "alt")
_TO_WRITE_ANEW = ("missing", "mismatch", "repeats-caption", *(n for n in RULES if RULES[n].is_last))


def _texts(record: Record) -> dict[str, str]:
    """By kind. A record holds one as its `text`, or both as `description` and `caption`."""
    if kind := record.get("kind"):
        if kind not in ("description", "caption"):
            raise BadRecordError(f"`kind` is {kind!r}. Make it caption or description.")
        return {kind: fields.text_of(record).strip()}
    names = {"text": "description", "alt": "description", "description": "description"}
    return {
        kind: fields.string_field(record, name).strip()
        for name, kind in (names | {"caption": "caption"}).items()
        if record.get(name) is not None
    }


def _uses(records: Sequence[Record]) -> Iterator[Record]:
    """One for each description among an image's records."""
    texts = [_texts(record) for record in records]
    caption = next((text["caption"] for text in texts if text.get("caption")), None)
    described = [at for at, text in enumerate(texts) if "description" in text]
    for at in described or [0]:
        record, text = records[at], texts[at].get("description")
        rest = {k: v for k, v in fields.without_analyses(record).items() if k not in _OF_ONE_TEXT}
        status = record.get("alt_status") or ("missing" if text is None else "empty")
        rest.update(image=fields.image_of(record), description=text or None, caption=caption)
        rest["alt_status"] = "present" if text else "missing" if status == "present" else status
        if language := fields.stated_language(record):
            rest["lang"] = language
        is_english = primary(language or "en") == "en"
        english = text if is_english else record.get("text_en") if text else None
        yield Located({**rest, "english": english}, where(record))


def _ignored_rules(record: Record) -> list[str]:
    rules = fields.lookup(record, "ignored_rules") or []
    if not isinstance(rules, list) or not all(isinstance(name, str) for name in rules):
        raise BadRecordError("`ignored_rules` is not a list of rules' names. Make it one.")
    return rules


@dataclass
class _Auditor:
    settings: AuditSettings
    fit: "Fit | None"
    baseline: Baseline | None

    @cached_property
    def _signature(self) -> str:
        return signature(
            classifier=model()["version"],
            max_length=self.settings.max_length,
            threshold=self.settings.threshold,
            disabled=",".join(sorted(self.settings.disabled)) or None,
            images=self.fit and self.fit.name,
        )

    def _findings(self, use: Record, likeness: Likeness | None, sharers: int) -> Iterator[Record]:
        ignored = _ignored_rules(use)
        for name in (name for name in ignored if name not in (*RULES, EVERY_RULE)):
            log.warn(
                f"{use['location']}: capvar-ignore names `{name}`, which is no rule. Put `--` "
                f"before a reason, and choose rules from {', '.join(RULES)}."
            )
        for finding in findings(use, likeness, sharers, self.settings):
            if EVERY_RULE in ignored or finding["rule"] in ignored:
                log.count("ignored by a comment")
                continue
            if self.baseline is not None:
                finding["new"] = not self.baseline.excuses(use, finding["rule"])
            is_new = finding.get("new", True)
            log.count(f"{finding['severity']}s" if is_new else "known from the baseline")
            yield finding

    def audited(self, use: Record, sharers: int) -> Record:
        log.count("images")
        log.count("with computed alt text", use["alt_status"] == "computed")
        english = text if isinstance(text := use.pop("english"), str) else None
        likeness = caption_likeness(english) if english else None
        is_placed = "file" in use and "line" in use
        use["location"] = (
            f"{use['file']}:{use['line']}" if is_placed else where(use).replace(", line ", ":")
        )
        use.pop("image_fit", None)
        if self.fit and (file := self.fit.file(use)):
            use["path"] = file.as_posix()
        if self.fit and use["description"] and not is_hollow(use):
            use["image_fit"] = self.fit.of(use, english)
        found = list(self._findings({**use, "text_en": english}, likeness, sharers))
        use.update(caption_likeness=likeness and likeness.score, findings=found)
        use["needs_alt"] = any(finding["rule"] in _TO_WRITE_ANEW for finding in found)
        use["made_by"] = {**fields.made_by_of(use), "audit": self._signature}
        return use


def _is_ignored(record: Record, ignored: Container[str]) -> bool:
    """By its page, or by its image where it is from no page."""
    names = (record.get(name) for name in ("file", "path", "image", "article"))
    return next((name in ignored for name in names if isinstance(name, str) and name), False)


def audit_images(
    records: Iterable[Record],
    settings: AuditSettings = AuditSettings(),
    *,
    ignored: Container[str] = (),
    baseline: Baseline | None = None,
    fit: "Fit | None" = None,
) -> Iterator[Record]:
    pictures_by_text: defaultdict[str, set[str]] = defaultdict(set)
    auditor, pages = _Auditor(settings, fit, baseline), set[str]()
    with Spool() as spool:
        groups: Groups[tuple[str, str]] = Groups(spool)
        for record in log.progress(records, "audit: reading"):
            if _is_ignored(record, ignored):
                log.count("records of ignored paths")
                continue
            if has_failed(record):
                yield record
                continue
            require_kind(record, "text")
            try:
                image, text = fields.image_of(record), _texts(record).get("description")
                fields.stated_language(record)
                fields.made_by_of(record)
                fields.flags_of(record)
                _ignored_rules(record)
            except BadRecordError as error:
                yield from log.failed(record, error)
                continue
            # Players have controls that name them. An `object` needs a name whatever it holds.
            if record.get("media") in ("audio", "video") and record.get("markup") != "object":
                log.count("records of audio or video, left out")
                continue
            groups.add((image, str(record.get("pair") or record.get("article"))), record)
            pages.update([page_of(record)] if baseline else [])
            # Icons and the parts of a map are named after what they do, which many can share.
            if text and record.get("markup") not in ("svg", "area", "input"):
                pictures_by_text[folded(text)].add(picture_of(image))
        if baseline:
            baseline.allow_moves(pages)
        for _, texts in log.progress(groups, unit="images") if fit else groups:
            for use in _uses(texts):
                pictures = pictures_by_text.get(folded(use["description"] or ""), set())
                is_among = picture_of(use["image"]) in pictures
                yield auditor.audited(use, len(pictures) - 1 if is_among else 0)


def failure(counts: Counter[str], fail_on: str, allow_empty: bool) -> str | None:
    """Why a run with these counts does not pass."""
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    if count := sum(counts[f"{severity}s"] for severity in failing):
        new = " new" if counts["known from the baseline"] else ""
        return f"{count:,}{new} findings are that severe or more."
    if count := counts[FAILED] + counts[EARLIER_ERRORS]:
        return f"{count:,} pages or records could not be checked. Mend them, or --ignore them."
    if not counts["images"] and not allow_empty:
        return "no image was read. Audit the built site, or add --allow-empty if there is none."
    return None
