"""Words to the encoder's word pieces, the same way in training and in use."""

from collections.abc import Sequence
from functools import lru_cache

from tokenizers import Tokenizer

from capvar_cli.graphs.parser.words import MAX_WORD_PIECES

# BERT has 512 positions, and two go to the marks at the ends.
MAX_PIECES = 510


class PieceEncoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._tokenizer = tokenizer
        self._first, self._last = tokenizer.encode("").ids
        self._unknown = tokenizer.token_to_id("[UNK]") or 0
        self._pieces = lru_cache(maxsize=1 << 16)(self._split)

    def _split(self, word: str) -> list[int]:
        # Names are read from the text itself, so dropping a long word's last pieces loses none.
        pieces = self._tokenizer.encode(word, add_special_tokens=False).ids
        return pieces[:MAX_WORD_PIECES] or [self._unknown]

    def encode(self, words: Sequence[str]) -> tuple[list[int], list[int]]:
        """The piece ids, and the position of each word's first piece."""
        split = [self._pieces(word) for word in words]
        if sum(map(len, split)) > MAX_PIECES:
            split = [pieces[: MAX_PIECES // len(words)] for pieces in split]
        ids, starts = [self._first], []
        for pieces in split:
            starts.append(len(ids))
            ids += pieces
        return [*ids, self._last], starts
