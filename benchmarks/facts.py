"""`score --metric stated` on CAPEval: true facts against others."""

import random

from common import data_folder, show
from ranking import COLOURS, COUNTS, swapped
from sklearn.metrics import roc_auc_score

import capvar_cli as capvar

IMAGES, FACTS = 40, 4  # of each kind, for each image


def questions(checklists: list[dict]) -> dict[str, list[tuple[str, str, bool]]]:
    """For each image: facts to ask, each with its kind and whether it is true."""
    rng, asked = random.Random(0), {}
    for at, checklist in enumerate(checklists):
        own, others = checklist["facts"], checklists[at - 1]["facts"]
        facts = [(fact, "another image's", True) for fact in rng.sample(own, FACTS)]
        facts += [(fact, "another image's", False) for fact in rng.sample(others, FACTS)]
        for kind, words in (("colours swapped", COLOURS), ("counts swapped", COUNTS)):
            for fact in [fact for fact in own if swapped(fact, words) != fact][: FACTS // 2]:
                facts += [(fact, kind, True), (swapped(fact, words), kind, False)]
        asked[checklist["image"]] = facts
    return asked


if __name__ == "__main__":
    folder = data_folder(__doc__) / "long" / "capeval"
    # The method was chosen on every other image, from the first.
    asked = questions(capvar.import_(folder / "checklist.jsonl.gz")[1::2][:IMAGES])
    records = [
        record | {"facts": [fact for fact, _, _ in asked[record["image"]]]}
        for record in capvar.import_(folder / "gt_caption.jsonl.gz")
        if record["image"] in asked
    ]
    verdicts = {
        (record["image"], verdict["fact"]): verdict
        for record in capvar.score(records)
        for verdict in record["verdicts"]
    }
    for wanted in ("another image's", "colours swapped", "counts swapped"):
        found = [
            (is_true, verdicts[image, " ".join(fact.split())])
            for image, facts in asked.items()
            for fact, kind, is_true in facts
            if kind == wanted
        ]
        auc = roc_auc_score([true for true, _ in found], [v["probability"] for _, v in found])
        show(f"against {wanted}: AUC times 100, on {len(found)} facts", 100 * auc)
        for label, truth in (("true", True), ("false", False)):
            stated = [verdict["stated"] for true, verdict in found if true == truth]
            show(f"  % of the {label} ones that are stated", 100 * sum(stated) / len(stated))
