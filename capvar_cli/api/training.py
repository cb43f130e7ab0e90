"""Train a describer, and run it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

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
from capvar_cli.errors import UsageError

if TYPE_CHECKING:
    from capvar_cli.training.describer.describe import DescribedRecord
    from capvar_cli.training.summary import EpochRow

Shuffle = Literal["none", "images", "context"]


@command
def train_desc(
    run: Run,
    *records: Records,
    out: Annotated[StrPath, Help("The model's folder.", path="new folder")],
    images: Images = None,
    epochs: Annotated[int, Help("Passes over the data.", min=1)] = 6,
    target: Annotated[
        Literal["description", "caption"] | None,
        Help("The `kind` to learn; by default descriptions, where there are any."),
    ] = None,
    context: Annotated[
        str, Help("caption, description, paragraph, none, or a field.", "TEXT")
    ] = "none",
    field: TextField = None,
    no_image: Annotated[bool, Help("Learn only where to cut the context.")] = False,
    no_copy: Annotated[bool, Help("Do not copy words from the context, as in the paper.")] = False,
    shuffle: Annotated[
        Shuffle, Help("A control: give each text another image's picture or context.")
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
) -> "Iterable[EpochRow]":
    """Train a model that writes descriptions or captions.

    By default that is Concadia's: an LSTM over a frozen ResNet and BERT. For English, --preset
    pretrained writes better texts. It learns from the split `train`, writes a row with the loss and
    the scores on `val` after each epoch, and keeps the epoch with the best CIDEr-D. At the end it
    says whether that beats copying the context.

    Example:
      capvar train-desc pairs.jsonl --images photos --context caption --out model --epochs 6
    """
    from capvar_cli.models.hub import check_model_folder, lasting_name
    from capvar_cli.training.describer.corpus import Task, read_corpus

    if base and (preset != "laptop" or image_encoder or text_encoder or no_image):
        raise UsageError(
            "--base is a whole model. Leave out --preset, the encoders and --no-image."
        )
    if no_image and (context == "none" or no_copy):
        raise UsageError(
            "--no-image needs a --context to copy from, or its texts would be guesses. For a "
            "control, use --shuffle images."
        )
    task = Task(target, context, field, not no_image, shuffle)
    models = {"base": base, "image_encoder": image_encoder, "text_encoder": text_encoder}
    changes = {
        **{option: lasting_name(model) for option, model in models.items() if model},
        "copy": False if no_copy else None,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "max_tokens": max_tokens,
        "seed": seed,
    }
    check_model_folder(folder := as_path(out), resume)
    corpus = read_corpus(run.read(records), task, as_path(images), seed)

    from capvar_cli.training.describer.train import choose_recipe, train_describer

    recipe = choose_recipe(preset, changes, task, folder)
    return train_describer(corpus, folder, epochs, recipe, device)


@command
def describe(
    run: Run,
    *records: Records,
    model: Annotated[StrPath, Help("A folder from train-desc.", "DIR", path="model")],
    images: Images = None,
    split: Annotated[str | None, Help("Only the records of this split, as test.", "NAME")] = None,
    shuffle: Annotated[
        Shuffle | None, Help("A control; by default the one that the model was trained with.")
    ] = None,
    beam: Annotated[
        int | None, Help("In place of the model's own; for a T5, the texts drawn.", min=1, max=50)
    ] = None,
    attention: Annotated[
        StrPath | None, Help("Draw where it looked, word by word.", path="new folder")
    ] = None,
    device: Device = "auto",
    **_: Unpack[RunOptions],
) -> "Iterable[DescribedRecord]":
    """Write descriptions or captions with a model from train-desc.

    Writes one record for each use of an image. The input's texts become its `references`, and the
    context that the model was given becomes `conditioned_on`.

    Example:
      capvar describe test.jsonl --model model --images photos | capvar score --summary
    """
    from capvar_cli.models.hub import DESCRIBER

    if not (as_path(model) / DESCRIBER).is_file():
        raise UsageError(
            f"--model {model} has no {DESCRIBER}. Give the --out folder of `capvar train-desc`; "
            "`capvar caption` runs other models."
        )

    from capvar_cli.training.describer.describe import describe_images

    folder, photos, drawings = as_path(model), as_path(images), as_path(attention)
    return describe_images(
        run.read(records), folder, photos, split, shuffle, beam, drawings, device
    )
