"""From texts to scene graphs, and from those to one graph for each image."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal, Unpack, cast

from capvar_cli import defaults
from capvar_cli.api import options
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import Device, Help, Input, Names, NoCache, Records, ScaleOptions
from capvar_cli.errors import UsageError
from capvar_cli.records.kinds import EpochRow, TextRecord, UnionRecord


@command
def parse_sg(
    run: Run,
    *records: Records,
    model: Annotated[
        str | None, Help("A folder from train-parser, or a FACTUAL seq2seq model.", path="model")
    ] = None,
    beams: Annotated[int, Help("A seq2seq model's beams.", min=1, max=32)] = defaults.PARSER_BEAMS,
    no_cache: NoCache = False,
    device: Device = "auto",
    **_: Unpack[ScaleOptions],
) -> Iterable[TextRecord]:
    """Add a scene graph of objects, attributes and relations to each text.

    Reads `text_en`, or `text` if that is English. Adds `graph`; `quoted`, the writing that the text
    quotes from the picture; and `hedged`, the objects that it only guesses at. A second thing of
    one name is numbered, as cat:1.

    The default parser comes with capvar and needs no download. It follows pronouns across
    sentences, and each of its objects is a part of the text. Objects that a seq2seq checkpoint
    invents are listed in `ungrounded`.

    Example:
      echo '{"text": "Two hens in green grass"}' | capvar parse-sg
    """
    from capvar_cli.engine.stage import run_on
    from capvar_cli.graphs.parse import ParseStage

    texts = run.shard.of(run.read(records, passes_on=True))
    parsed = run_on(run.engine, partial(ParseStage, model, device, beams), texts, not no_cache)
    return cast(Iterable[TextRecord], parsed)


@command
def ground(
    run: Run,
    *records: Records,
    images: options.Images = None,
    model: Annotated[
        str, Help("A SigLIP or CLIP model (hub id or folder).", path="model")
    ] = defaults.GROUNDING_MODEL,
    no_cache: NoCache = False,
    device: Device = "auto",
    **_: Unpack[ScaleOptions],
) -> Iterable[TextRecord]:
    """Ask the image whether it shows each object that a text names.

    Reads the output of parse-sg, and adds `support`: for each object, how sure it is from 0 to 1.
    It misses small things, and does not judge counts, attributes or relations. `union
    --min-support` and `rank` read it. The default model is a download of 1.5 GB.

    Example:
      capvar parse-sg captions.jsonl | capvar ground --images photos -o grounded.jsonl
    """
    from capvar_cli.engine.stage import run_on
    from capvar_cli.graphs.ground import GroundStage

    stage = partial(GroundStage, options.as_path(images), model, device, not no_cache)
    given = run.shard.of(run.read(records, passes_on=True))
    grounded = run_on(run.engine, stage, given, not no_cache)
    return cast(Iterable[TextRecord], grounded)


@command
def union(
    run: Run,
    *records: Records,
    by: Annotated[
        Names, Help("One union for each value of these, as image,lang.", "FIELDS")
    ] = "image",
    merge: Annotated[
        Literal["linked", "full", "wordnet", "exact"] | None,
        Help(
            "linked (the default) reads each mention's context. The others merge names: on WordNet "
            "and embeddings, on WordNet, or identical lemmas only. A threshold or --model alone "
            "means full."
        ),
    ] = None,
    path_threshold: Annotated[
        float | None,
        Help(
            f"Least WordNet path similarity that merges; {defaults.PATH_THRESHOLD} by default.",
            min=0.05,
            max=1,
        ),
    ] = None,
    embedding_threshold: Annotated[
        float | None,
        Help(f"Least cosine that merges; {defaults.EMBEDDING_THRESHOLD} by default.", min=0, max=1),
    ] = None,
    model: Annotated[
        str | None,
        Help(f"The encoder of names; {defaults.ENGLISH_ENCODER} by default.", path="model"),
    ] = None,
    ignore: Annotated[
        Names | None,
        Help(
            "Leave out the objects of these names, as sky,wall; or none. By default, linked leaves "
            "out words that name no thing, such as background.",
            "NAMES",
        ),
    ] = None,
    min_support: Annotated[
        float | None,
        Help(
            "Leave out objects with less support from the image, as ground gave it.", min=0, max=1
        ),
    ] = None,
    sorted: Annotated[bool, Help("Stream, as each image's captions stand together.")] = False,
    keep_flagged: options.KeepFlagged = False,
    device: Device = "auto",
    **_: Unpack[ScaleOptions],
) -> Iterable[UnionRecord]:
    """Merge the graphs of each image, so that a sofa and a couch count once.

    Reads the output of parse-sg in any order. Writes one record an image, with its captions, the
    merged graph, which captions mention each element and by what names, and each merge's reason.

    Example:
      capvar parse-sg captions.jsonl | capvar union -o unions.jsonl
    """
    from capvar_cli.graphs.merger import MergeSettings
    from capvar_cli.graphs.union import OWN_FIELDS, Unions, union_graphs
    from capvar_cli.models.embedders import full_name
    from capvar_cli.models.hub import check_model_name

    tuning = {"path_threshold": path_threshold, "embedding_threshold": embedding_threshold}
    given: dict[str, Any] = {k: v for k, v in {**tuning, "model": model}.items() if v is not None}
    ignored = [name for name in options.listed(ignore) if name != "none"] if ignore else None
    settings = MergeSettings(merge or ("full" if given else "linked"), ignore=ignored, **given)
    if settings.merge == "linked" and full_name(settings.model) != defaults.ENGLISH_ENCODER:
        raise UsageError(
            f"--merge linked was trained on {defaults.ENGLISH_ENCODER}, and takes no other "
            "--model. Use --merge full."
        )
    check_model_name(settings.model)
    if not (fields := options.listed(by)) or OWN_FIELDS & set(fields):
        raise UsageError("--by takes fields of the captions, such as `image` or `image,lang`.")
    if run.shard.total > 1 and "image" not in fields:
        raise UsageError("--shard divides by image, and would split these unions. Change --by.")
    captions = run.read_distinct(records)
    unions = Unions(settings, fields, keep_flagged, min_support, device)
    merged = union_graphs(captions, unions, sorted, run.shard, run.engine, run.free_cores)
    return cast(Iterable[UnionRecord], merged)


@command
def train_parser(
    run: Run,
    *records: Records,
    out: Annotated[options.StrPath, Help("The parser's folder.", path="new folder")],
    dev: Annotated[Input | None, Help("Score each epoch on this.", path="file")] = None,
    base: Annotated[
        str, Help("The BERT-style encoder to fine-tune.", path="model")
    ] = defaults.ENGLISH_ENCODER,
    epochs: Annotated[int, Help("Passes over the data.", min=1)] = 6,
    composed: Annotated[
        float, Help("Composed long captions for each real one.", min=0, max=10)
    ] = 0.35,
    learning_rate: Annotated[
        float, Help("The encoder's highest learning rate.", min=0, max=1)
    ] = 2.5e-4,
    resume: Annotated[bool, Help("Go on after the last finished epoch in --out.")] = False,
    seed: options.Seed = 0,
    device: Device = "auto",
    batch_tokens: Annotated[int, Help("Word pieces in a batch.", min=16, max=65536)] = 512,
    layers: Annotated[int | None, Help("Keep this many of the encoder's layers.", min=1)] = None,
    as_teacher: Annotated[
        bool, Help("Save no int8 parser. --base can be MPNet or RoBERTa.")
    ] = False,
    teacher: Annotated[
        options.Paths | None,
        Help(
            "Learn from this earlier run's predictions. Repeat it for an ensemble.", path="folder"
        ),
    ] = None,
    unlabelled: Annotated[
        Input | None, Help("More texts, for the teachers to label. Repeatable.", path="file")
    ] = None,
    **_: Unpack[options.RunOptions],
) -> Iterable[EpochRow]:
    """Train a scene-graph parser for parse-sg.

    Reads FACTUAL's CSV (`caption`, `scene_graph`), or records with `text` and `graph`. After each
    epoch it saves the parser in int8 with a checkpoint, and writes a row with the loss and scores.

    Example:
      capvar train-parser train.csv --dev dev.csv --out my-parser
      capvar train-parser train.csv --teacher my-parser --layers 4 --out small
    """
    from capvar_cli.models.hub import check_model_folder, check_model_name
    from capvar_cli.training.parser.examples import read_corpus, read_texts

    check_model_name(base)
    check_model_folder(options.as_path(out), resume)
    if unlabelled is not None and not teacher:
        raise UsageError("--unlabelled texts need a teacher to label them. Add --teacher.")
    pairs = list(read_corpus(run.inputs(records)))
    validation = list(read_corpus([] if dev is None else run.inputs([dev])))
    texts = list(read_texts([] if unlabelled is None else run.inputs([unlabelled])))
    if unlabelled is not None and not any(texts):
        raise UsageError("--unlabelled has no text. Name a file with `text` or `caption`.")

    from capvar_cli.training.parser.train import TrainingSettings, train_parser

    teachers = tuple(map(str, options.each(teacher)))
    settings = TrainingSettings(
        base, epochs, composed, learning_rate, seed, batch_tokens, layers, as_teacher, teachers
    )
    return train_parser(pairs, validation, texts, options.as_path(out), settings, resume, device)
