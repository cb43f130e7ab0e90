"""`study export`: a record for each answer."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.studies.designs import SURVEY, question_order
from capvar_cli.studies.folder import IMAGES, load_study
from capvar_cli.studies.store import Store


def export_responses(folder: Path) -> Iterator[Record]:
    study = load_study(folder)
    made_by = {"study": signature(design=study.design, trials=study.trials, seed=study.seed)}
    for number, grouped in groupby(Store(folder).trials(), lambda trial: trial["number"]):
        trials = list(grouped)
        person = {"participant": trials[0]["id"], "finished": bool(trials[-1]["answer"])}
        if study.design == "purpose":
            person |= trials[-1]["answer"] or dict.fromkeys(SURVEY)
            person["first_question"] = question_order(number)[0]
        log.count("participants")
        log.count("of them unfinished", not person["finished"])
        for trial in (trial for trial in trials if trial["answer"] and trial["item"] is not None):
            item = study.items[trial["item"]]
            record = {**item["shown"], "lang": trial["lang"], **trial["answer"]}
            if study.design == "captioning":
                record.update(source="human", path=str(folder / IMAGES / item["file"]))
            record.update(person, item=trial["item"], trial=trial["position"] + 1)
            log.count("answers")
            yield {
                **record,
                "seconds": trial["seconds"],
                "design": study.design,
                "made_by": made_by,
            }
