"""The options of a training run. A parser's manifest keeps them."""

from dataclasses import dataclass

from capvar_cli import defaults


@dataclass(frozen=True)
class TrainingSettings:
    base: str = defaults.ENGLISH_ENCODER
    epochs: int = defaults.PARSER_EPOCHS
    composed: float = defaults.PARSER_COMPOSED
    learning_rate: float = defaults.PARSER_LEARNING_RATE
    seed: int = 0
    batch_tokens: int = defaults.PARSER_BATCH_TOKENS
    layers: int | None = None
    as_teacher: bool = False
    teachers: tuple[str, ...] = ()
