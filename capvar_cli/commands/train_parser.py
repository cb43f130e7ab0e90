from pathlib import Path
from typing import Annotated

import typer

from capvar_cli import defaults
from capvar_cli.commands.options import Device, Run, Seed, command
from capvar_cli.errors import UsageError


@command()
def main(
    run: Run,
    out: Annotated[Path, typer.Option(file_okay=False, metavar="DIR", help="The parser's folder.")],
    dev: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, metavar="FILE", help="Score each epoch on this."),
    ] = None,
    base: Annotated[
        str, typer.Option(metavar="MODEL", help="The BERT-style encoder to fine-tune.")
    ] = defaults.ENGLISH_ENCODER,
    epochs: Annotated[
        int, typer.Option(min=1, metavar="N", help="Passes over the data.")
    ] = defaults.PARSER_EPOCHS,
    composed: Annotated[
        float,
        typer.Option(min=0, max=10, metavar="X", help="Composed long captions for each real one."),
    ] = defaults.PARSER_COMPOSED,
    learning_rate: Annotated[
        float, typer.Option(min=0, max=1, metavar="X", help="The encoder's highest learning rate.")
    ] = defaults.PARSER_LEARNING_RATE,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on after the last finished epoch in --out.")
    ] = False,
    seed: Seed = 0,
    device: Device = "auto",
    batch_tokens: Annotated[
        int, typer.Option(min=16, max=65536, metavar="N", help="Word pieces in a batch.")
    ] = defaults.PARSER_BATCH_TOKENS,
    layers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Keep this many of the encoder's layers.")
    ] = None,
    as_teacher: Annotated[
        bool,
        typer.Option("--as-teacher", help="Save no int8 parser. --base can be MPNet or RoBERTa."),
    ] = False,
    teacher: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True,
            file_okay=False,
            metavar="DIR",
            help="Learn from this earlier run's predictions. Repeat it for an ensemble.",
        ),
    ] = None,
    unlabelled: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            metavar="FILE",
            help="More texts, for the teachers to label. Repeatable.",
        ),
    ] = None,
) -> None:
    """Train a scene-graph parser for parse-sg.

    Reads FACTUAL's CSV (`caption`, `scene_graph`), or records with `text` and `graph`. After each
    epoch it saves the parser in int8 with a checkpoint, and writes a row with the loss and scores.

    \b
    Example:
      capvar train-parser train.csv --dev dev.csv --out my-parser
      capvar train-parser train.csv --teacher my-parser --layers 4 --out small
    """
    from capvar_cli.graphs.parser.corpus import read_corpus, read_texts
    from capvar_cli.records.files import check_model_folder
    from capvar_cli.runtime.models import check_model_name

    check_model_name(base)
    check_model_folder(out, resume)
    if unlabelled and not teacher:
        raise UsageError("--unlabelled texts need a teacher to label them. Add --teacher.")
    pairs = list(read_corpus(run.files, run.reporter))
    validation = list(read_corpus([dev] if dev else [], run.reporter))
    texts = list(read_texts(unlabelled or [], run.reporter))
    if unlabelled and not any(texts):
        raise UsageError("--unlabelled has no text. Name a file with `text` or `caption`.")

    from capvar_cli.graphs.parser.training import TrainingSettings, train_parser

    teachers = tuple(map(str, teacher or ()))
    settings = TrainingSettings(
        base, epochs, composed, learning_rate, seed, batch_tokens, layers, as_teacher, teachers
    )
    run.write(
        train_parser(
            pairs,
            out,
            settings,
            validation=validation,
            unlabelled=texts,
            resume=resume,
            device=device,
            reporter=run.reporter,
        )
    )
