"""capvar's metrics in the form of pycocoevalcap's scorers."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from capvar_cli import defaults
from capvar_cli.errors import BadRecordError, CapvarError, check_choice
from capvar_cli.measures.metrics import METRICS, Case
from capvar_cli.measures.metrics.ngrams import ORDERS, bleu
from capvar_cli.measures.scorer import Scorer, from_counts
from capvar_cli.records import log
from capvar_cli.records.fields import text_of
from capvar_cli.text.treebank import TOKENISERS

Captions = Mapping[Any, Any]


def _texts(captions: Any) -> list[str]:
    listed = captions if isinstance(captions, list | tuple) else [captions]
    return [text_of(entry if isinstance(entry, dict) else {"text": entry}) for entry in listed]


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
        self._metric, self._images = metric, images
        self._log = log.RunLog("score", quiet)
        with log.using(self._log):
            self._scorer = Scorer([metric], tokenize, model, device, image_model)

    def method(self) -> str:
        return METRICS[self._metric].label

    def _file(self, image: Hashable) -> str:
        from capvar_cli.models.images import image_file

        if isinstance(self._images, Mapping):
            return str(image_file({"path": str(self._images.get(image, image))}, None))
        return str(image_file({"image": str(image)}, Path(self._images) if self._images else None))

    def _case(self, image: Hashable, references: Any, candidates: Any) -> Case:
        try:
            texts = _texts(candidates)
            if len(texts) != 1:
                raise BadRecordError(f"`res` has {len(texts)} texts. Give it exactly one.")
            others = _texts(references) if self._scorer.needs_references else []
            others = sorted(filter(str.strip, others))
            if self._scorer.needs_references and not others:
                raise BadRecordError("`gts` has no text. Give it at least one.")
            path = self._file(image) if self._scorer.needs_image else ""
            self._scorer.check(case := Case(repr(image), texts[0], tuple(others), path))
        except BadRecordError as error:
            raise CapvarError(f"the image {image!r}: {error}") from None
        return case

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
        cases = [self._case(image, references, res[image]) for image, references in gts.items()]
        self._scorer.forget()
        with log.using(self._log):
            counts = self._scorer.counts(cases)[self._metric]
        total = counts.sum(0, keepdims=True)
        if self._metric == "bleu":
            orders = range(1, ORDERS + 1)
            return [bleu(total, n).item() for n in orders], [
                bleu(counts, n).tolist() for n in orders
            ]
        return from_counts(self._metric, total).item(), from_counts(self._metric, counts)
