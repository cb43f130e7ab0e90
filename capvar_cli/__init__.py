"""Measure how texts about the same image differ, by language, by model or by purpose.

Each command is a function here. docs/python.md says how to call them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from capvar_cli.api.alt_text import audit, extract
from capvar_cli.api.content import compare, missing, overlap, plan, rank
from capvar_cli.api.datasets import export, import_, sample, select, split
from capvar_cli.api.generation import caption, check, translate
from capvar_cli.api.graphs import ground, parse_sg, train_parser, union
from capvar_cli.api.measures import coverage, score
from capvar_cli.api.results import completion, draw, report, resources
from capvar_cli.api.studies import study
from capvar_cli.api.training import describe, train_desc
from capvar_cli.api.wording import ngrams, pos, probe, similarity, stats
from capvar_cli.errors import BadRecordError, CapvarError, UsageError

__version__ = "0.2.0"
__all__ = [
    "FORMATS", "MEASURES", "METRICS", "BadRecordError", "CapvarError", "CocoScorer", "Format",
    "Measure", "Metric", "UsageError", "audit", "caption", "check", "compare", "completion",
    "coverage", "describe", "draw", "export", "extract", "ground", "import_", "missing", "ngrams",
    "overlap", "parse_sg", "plan", "pos", "probe", "rank", "report", "resources", "sample", "score",
    "select", "similarity", "split", "stats", "study", "train_desc", "train_parser", "translate",
    "union",
]  # fmt: skip

if TYPE_CHECKING:
    from capvar_cli.datasets.formats import FORMATS, Format
    from capvar_cli.measures.metrics import METRICS, Metric
    from capvar_cli.measures.score import CocoScorer
    from capvar_cli.measures.sets import MEASURES, Measure
else:
    # These need numpy, so they are loaded on first use.
    _HOMES = {
        "Format": "datasets.formats",
        "FORMATS": "datasets.formats",
        "CocoScorer": "measures.score",
        "Metric": "measures.metrics",
        "METRICS": "measures.metrics",
        "Measure": "measures.sets",
        "MEASURES": "measures.sets",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"capvar_cli has no {name!r}")
        return getattr(import_module(f"capvar_cli.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
