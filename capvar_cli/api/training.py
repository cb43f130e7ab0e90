"""Train a describer, and run it."""

from collections.abc import Iterable
from typing import (
    Annotated,
    Literal,
    Unpack,
)

from capvar_cli import defaults
from capvar_cli.api.command import Run, command
from capvar_cli.api.options import (
    Device,
    Help,
    Images,
    Records,
    RunOptions,
    Seed,
    StrPath,
    TextField,
    as_path,
)
from capvar_cli.records.record import Record


@command
def train_desc(
    run: Run,
    *records: Records,
    out: Annotated[StrPath, Help("The model's folder.", path="new folder")],
    images: Images = None,
    epochs: Annotated[int, Help("Passes over the data.", min=1)] = defaults.DESCRIBER_EPOCHS,
    target: Annotated[
        Literal["description", "caption"] | None,
        Help("The `kind` to learn; by default descriptions, where there are any."),
    ] = None,
    context: Annotated[
        str, Help("caption, description, paragraph, none, or a field.", "TEXT")
    ] = "none",
    field: TextField = None,
    no_image: Annotated[bool, Help("Learn from text alone.")] = False,
    no_copy: Annotated[bool, Help("Do not copy words from the context, as in the paper.")] = False,
    shuffle: Annotated[
        Literal["none", "images", "context"],
        Help("A control: give each text another image's picture or context."),
    ] = "none",
    preset: Annotated[
        Literal["laptop", "paper", "pretrained"], Help("An LSTM of two sizes, or a fine-tuned T5.")
    ] = "laptop",
    base: Annotated[
        str | None, Help("Fine-tune this captioner, not an LSTM.", path="model")
    ] = None,
    image_encoder: Annotated[
        str | None, Help("Another frozen ResNet, ViT or SigLIP.", path="model")
    ] = None,
    text_encoder: Annotated[
        str | None, Help("Another frozen BERT, or the T5 to fine-tune.", path="model")
    ] = None,
    learning_rate: Annotated[float | None, Help("In place of the preset's.", min=0, max=1)] = None,
    batch_size: Annotated[int | None, Help("In place of the preset's.", min=1, max=4096)] = None,
    max_tokens: Annotated[
        int | None, Help("The longest text; 50 by default.", min=1, max=500)
    ] = None,
    resume: Annotated[bool, Help("Go on after the last finished epoch in --out.")] = False,
    seed: Seed = 0,
    device: Device = "auto",
    **_: Unpack[RunOptions],
) -> Iterable[Record]:
    """Train a model that writes descriptions or captions.

    By default that is Concadia's: an LSTM over a frozen ResNet and BERT. For English, --preset
    pretrained writes better texts. It learns from the split `train`, writes a row with the loss and
    the scores on `val` after each epoch, and keeps the epoch with the best CIDEr-D. At the end it
    says whether that beats copying the context.

    Example:
      capvar train-desc pairs.jsonl --images photos --context caption --out model --epochs 6
    """
    from capvar_cli.models.names import check_model_folder, lasting_name
    from capvar_cli.training.describer.corpus import read_corpus
    from capvar_cli.training.describer.settings import Task, choose_recipe

    task = Task(target, context, field, not no_image, shuffle)
    models = {"base": base, "image_encoder": image_encoder, "text_encoder": text_encoder}
    recipe = choose_recipe(
        preset,
        **{option: lasting_name(model) for option, model in models.items() if model},
        copy=False if no_copy else None,
        learning_rate=learning_rate,
        batch_size=batch_size,
        max_tokens=max_tokens,
        seed=seed,
    )
    check_model_folder(as_path(out), resume)
    corpus = read_corpus(run.read(records), task, as_path(images), seed)

    from capvar_cli.training.describer.train import train_describer

    return train_describer(corpus, as_path(out), epochs, recipe, resume=resume, device=device)


@command
def describe(
    run: Run,
    *records: Records,
    model: Annotated[StrPath, Help("A folder from train-desc.", "DIR", path="model")],
    images: Images = None,
    split: Annotated[str | None, Help("Only the records of this split, as test.", "NAME")] = None,
    shuffle: Annotated[
        Literal["none", "images", "context"] | None,
        Help("A control; by default the one that the model was trained with."),
    ] = None,
    beam: Annotated[
        int | None, Help("In place of the model's own; for a T5, the texts drawn.", min=1, max=50)
    ] = None,
    attention: Annotated[
        StrPath | None, Help("Draw where it looked, word by word.", path="new folder")
    ] = None,
    device: Device = "auto",
    **_: Unpack[RunOptions],
) -> Iterable[Record]:
    """Write descriptions or captions with a model from train-desc.

    Writes one record for each use of an image. The input's texts become its `references`, and the
    context that the model was given becomes `conditioned_on`.

    Example:
      capvar describe test.jsonl --model model --images photos | capvar score --summary
    """
    from capvar_cli.models.names import check_describer

    check_describer(as_path(model))

    from capvar_cli.training.describer.describe import describe_images

    return describe_images(
        run.read(records),
        as_path(model),
        images=as_path(images),
        split=split,
        shuffle=shuffle,
        beam=beam,
        attention=as_path(attention),
        device=device,
    )
