"""`audit`: one record for each use of an image, with what is wrong with its alt text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, cast

from capvar_cli.alttext.ci import Baseline, Config, page_of
from capvar_cli.alttext.likeness import caption_likeness, model
from capvar_cli.alttext.phrases import folded, picture_of
from capvar_cli.alttext.rules import RULES, SEVERITIES, AuditedImage, Case, Finding, findings
from capvar_cli.alttext.uses import EVERY_RULE
from capvar_cli.errors import BadRecordError
from capvar_cli.records import fields, log
from capvar_cli.records.kinds import require_kind
from capvar_cli.records.record import AnyRecord, Located, Record, where
from capvar_cli.records.signatures import signature
from capvar_cli.records.spool import gathered
from capvar_cli.text.languages import primary

if TYPE_CHECKING:
    from capvar_cli.models.siglip import Siglip

# A word or two are mostly a name or a link's target, of which a picture shows nothing.
FEWEST_WORDS_TO_COMPARE = 3
_NOT_PASSED_ON = ("text", "kind", "id", "alt", "image_fit")
_TO_WRITE_ANEW = ("missing", "mismatch", "repeats-caption", *(n for n in RULES if RULES[n].is_last))


def _texts(record: Record) -> dict[str, str]:
    """By kind. A record holds one as its `text`, or both as `description` and `caption`."""
    if kind := record.get("kind"):
        if kind not in ("description", "caption"):
            raise BadRecordError(f"`kind` is {kind!r}. Make it caption or description.")
        return {kind: fields.text_of(record).strip()}
    return {
        "caption" if name == "caption" else "description": fields.string_field(record, name).strip()
        for name in ("text", "alt", "description", "caption")
        if record.get(name) is not None
    }


def _ignored_rules(record: AnyRecord) -> list[str]:
    rules = fields.lookup(record, "ignored_rules") or []
    if not isinstance(rules, list) or not all(isinstance(name, str) for name in rules):
        raise BadRecordError("`ignored_rules` is not a list of rules' names. Make it one.")
    return rules


def _uses(records: Sequence[Record]) -> Iterator[tuple[AuditedImage, str | None]]:
    """One for each description among an image's records, with that text in English."""
    texts = [_texts(record) for record in records]
    caption = next((text["caption"] for text in texts if text.get("caption")), None)
    described = [at for at, text in enumerate(texts) if "description" in text]
    for at in described or [0]:
        record, text = records[at], texts[at].get("description")
        use = {k: v for k, v in fields.without_analyses(record).items() if k not in _NOT_PASSED_ON}
        status = record.get("alt_status") or ("missing" if text is None else "empty")
        use.update(image=fields.image_of(record), description=text or None, caption=caption)
        if text or status == "present":
            status = "present" if text else "missing"
        use["alt_status"] = status
        if language := fields.stated_language(record):
            use["lang"] = language
        use["location"] = where(record).replace(", line ", ":")
        if "file" in use and "line" in use:
            use["location"] = f"{use['file']}:{use['line']}"
        english = text if primary(language or "en") == "en" else record.get("text_en")
        has_english = text and isinstance(english, str)
        yield cast(AuditedImage, Located(use, where(record))), english if has_english else None


@dataclass
class Auditor:
    max_length: int
    threshold: float
    config: Config
    baseline: Baseline | None
    images: Path | None
    image_model: "Siglip | None"

    def __post_init__(self) -> None:
        self._pictures: dict[str, set[str]] = {}  # by their alt text
        self._signature = signature(
            classifier=model()["version"],
            max_length=self.max_length,
            threshold=self.threshold,
            disabled=",".join(sorted(self.config.disabled)) or None,
            images=self.image_model and self.image_model.name,
        )

    def _compare(self, case: Case, encoder: "Siglip") -> None:
        """Adds the picture's file, and its cosine with the text. Where none is, it counts why."""
        from capvar_cli.models.images import image_file

        use, file = case.image, None
        # The `path` that `extract` writes may lie outside the folder.
        for record in (use, {"image": use["image"]}):
            with suppress(BadRecordError):
                file = file or image_file(record, self.images)
                use["path"] = file.as_posix()
        if not case.text or any(rule.check(case) for rule in RULES.values() if rule.is_last):
            return
        use["image_fit"] = None
        is_target = use.get("markup") in ("area", "input")
        if not case.english:
            why = "not in English"
        elif is_target or len(case.english.split()) < FEWEST_WORDS_TO_COMPARE:
            why = "a name or a target"
        elif not file:
            why = "not on disk"
        else:
            with suppress(BadRecordError):
                fit = encoder.image_vector(file) @ encoder.text_vector(case.english)
                use["image_fit"] = round(float(fit), 4)
                log.count("compared with their picture")
                return
            why = "SVG or unreadable"
        log.count(f"not compared ({why})")

    def _findings(self, case: Case) -> Iterator[Finding]:
        ignored = _ignored_rules(case.image)
        for name in (name for name in ignored if name not in (*RULES, EVERY_RULE)):
            log.warn(
                f"{case.image['location']}: capvar-ignore names `{name}`, which is no rule. Put "
                f"`--` before a reason, and choose rules from {', '.join(RULES)}."
            )
        for finding in findings(case, self.config.disabled):
            if EVERY_RULE in ignored or finding["rule"] in ignored:
                log.count("ignored by a comment")
                continue
            if self.baseline:
                finding["new"] = not self.baseline.excuses(case.image, finding["rule"])
            is_new = finding.get("new", True)
            log.count(f"{finding['severity']}s" if is_new else "known from the baseline")
            yield finding

    def _audited(self, use: AuditedImage, english: str | None) -> AuditedImage:
        log.count("images")
        log.count("with computed alt text", use["alt_status"] == "computed")
        likeness = caption_likeness(english) if english else None
        image, text = str(use["image"]), use["description"] or ""
        pictures = self._pictures.get(folded(text), set())
        sharers = len(pictures) - 1 if picture_of(image) in pictures else 0
        case = Case(use, image, text, english, likeness, sharers, self.max_length, self.threshold)
        if self.image_model:
            self._compare(case, self.image_model)
        use["caption_likeness"] = likeness.score if likeness else None
        use["findings"] = list(self._findings(case))
        use["needs_alt"] = any(finding["rule"] in _TO_WRITE_ANEW for finding in use["findings"])
        use["made_by"] = {**fields.made_by_of(use), "audit": self._signature}
        return use

    def _keyed(self, records: Iterable[Record]) -> Iterator[tuple[object, Record]]:
        """The records to audit, each with its use of an image. One that has failed has none."""
        pages = set[str]()
        for record in log.progress(records, "audit: reading"):
            # A record is ignored by its page, or by its image where it is from no page.
            names = map(record.get, ("file", "path", "image", "article"))
            name = next((name for name in names if name and isinstance(name, str)), None)
            if name and self.config.ignores(name):
                log.count("records of ignored paths")
                continue
            if fields.has_failed(record):
                yield None, record
                continue
            require_kind(record, "text")
            try:
                image, text = fields.image_of(record), _texts(record).get("description")
                for read in (fields.stated_language, fields.made_by_of, fields.flags_of):
                    read(record)
                _ignored_rules(record)
            except BadRecordError as error:
                yield from ((None, failed) for failed in log.failed(record, error))
                continue
            # Players have controls that name them. An `object` needs a name whatever it holds.
            if record.get("media") in ("audio", "video") and record.get("markup") != "object":
                log.count("records of audio or video, left out")
                continue
            yield (image, str(record.get("pair") or record.get("article"))), record
            if self.baseline:
                pages.add(page_of(record))
            # Icons and the parts of a map are named after what they do, which many can share.
            if text and record.get("markup") not in ("svg", "area", "input"):
                self._pictures.setdefault(folded(text), set()).add(picture_of(image))
        if self.baseline:
            self.baseline.allow_moves(pages)

    def audit(self, records: Iterable[Record]) -> Iterator[AuditedImage]:
        groups = gathered(self._keyed(records))
        for key, texts in log.progress(groups, unit="images") if self.images else groups:
            if key is None:
                yield cast(AuditedImage, texts[0])
            else:
                yield from starmap(self._audited, _uses(texts))


def failure(counts: Counter[str], fail_on: str, allow_empty: bool) -> str | None:
    """Why a run with these counts does not pass."""
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    if count := sum(counts[f"{severity}s"] for severity in failing):
        new = " new" if counts["known from the baseline"] else ""
        why = f"{count:,}{new} findings are that severe or more."
    elif count := counts[log.FAILED] + counts[log.EARLIER_ERRORS] + counts["skipped"]:
        why = f"{count:,} pages or records could not be checked. Mend them, or --ignore them."
    elif not counts["images"] and not allow_empty:
        why = "no image was read. Audit the built site, or add --allow-empty if there is none."
    else:
        return None
    return f"--fail-on {fail_on}: {why}"
