"""How accurate the installed parse-sg is, by FactualSceneGraph's scorer, and for which languages.

Needs: pip install --no-deps FactualSceneGraph==0.7.3 tabulate
$PARSER names another parser's folder. Numbers such as `:1` are taken off before scoring.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import CAPVAR, data_folder, show
from factual_scene_graph.evaluation.set_match_evaluation import eval_set_match
from factual_scene_graph.evaluation.spice_evaluation import eval_spice
from scipy import stats

from capvar_cli.graphs.graph import PARTS, from_factual, to_factual, without_numbers

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "recipes" / "parser"))
import prepare  # noqa: E402

PERMUTATIONS = 10_000


def parse(rows: list[dict]) -> list[dict]:
    texts = "".join(json.dumps({"text": row["text"]}) + "\n" for row in rows)
    model = ["--model", os.environ["PARSER"]] if "PARSER" in os.environ else []
    output = subprocess.check_output([CAPVAR, "parse-sg", "-q", *model], input=texts.encode())
    graphs = [json.loads(line)["graph"] for line in output.splitlines()]
    return list(map(without_numbers, graphs))


def scored(score, graphs: list[dict], references: list[str]) -> np.ndarray:
    pairs = zip(graphs, references, strict=True)
    return 100.0 * np.array([score(to_factual(graph), [right]) for graph, right in pairs])


def show_mean(what: str, values: np.ndarray) -> None:
    low, high = stats.bootstrap([values], np.mean, rng=0, method="percentile").confidence_interval
    show(what, values.mean(), f"({low:.1f} to {high:.1f})")


def published(name: str, rows: list[dict]) -> None:
    graphs, references = parse(rows), [row["scene_graph"] for row in rows]
    scores = {"SPICE": eval_spice, "set match": eval_set_match}
    for measure, score in scores.items():
        show_mean(f"{name}, {measure}", scored(score, graphs, references))


def model_labelled(name: str, rows: list[dict], by: str) -> tuple[list, list, np.ndarray]:
    graphs, right = parse(rows), [from_factual(row["scene_graph"]) for row in rows]
    spice = scored(eval_spice, graphs, list(map(to_factual, right)))
    show_mean(f"{name}, SPICE", spice)
    groups = np.array([row[by] for row in rows])
    for group in np.unique(groups):
        show_mean(f"  {group}", spice[groups == group])
    return graphs, right, spice


def p_of_differing(values: np.ndarray, groups: np.ndarray) -> float:
    """A permutation test of how far the groups' means spread."""
    codes, rng = np.unique(groups, return_inverse=True)[1], np.random.default_rng(0)

    def spread(scores: np.ndarray) -> float:
        return (np.bincount(codes, scores) / np.bincount(codes)).var()

    chance = np.array([spread(rng.permutation(values)) for _ in range(PERMUTATIONS)])
    return (1 + (chance >= spread(values)).sum()) / (1 + PERMUTATIONS)


def by_language(data: Path) -> None:
    rows = prepare.crossmodal_rows(data, HERE / "parser_crossmodal.tsv", 1)
    graphs, right, spice = model_labelled("Crossmodal-3600", rows, "lang")
    languages = np.array([row["lang"] for row in rows])
    length = np.log([len(row["text"].split()) for row in rows])
    residual = spice - np.polyval(np.polyfit(length, spice, 2), length)
    show("SPICE differs by language, p", p_of_differing(spice, languages))
    show("  at equal length, p", p_of_differing(residual, languages))
    # Coverage counts elements, so an uneven surplus is what would bias it.
    for part in PARTS:
        found, labelled = (
            np.array([len(scored[part]) for scored in side]) for side in (graphs, right)
        )
        ratio = found.sum() / labelled.sum()
        each = {
            str(lang): round(
                float(found[languages == lang].sum() / labelled[languages == lang].sum()), 2
            )
            for lang in np.unique(languages)
        }
        show(f"{part} found for each one labelled", ratio, str(each))
        show("  differs by language, p", p_of_differing(found - ratio * labelled, languages))


if __name__ == "__main__":
    data = data_folder(__doc__)
    published("FACTUAL dev", prepare.factual_rows(data, "dev"))
    paragraphs = prepare.discosg_rows(data)[prepare.TRAINING_PARAGRAPHS :]
    published("DiscoSG's last 60", paragraphs)
    model_labelled("Long captions", prepare.read_tsv(HERE / "parser_long.tsv"), "kind")
    by_language(data)
