"""A part of the input, by a hash of the image's id that is the same on every machine."""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from capvar_cli.errors import BadRecordError, UsageError
from capvar_cli.records.batches import Filtered
from capvar_cli.records.fields import image_of, lookup
from capvar_cli.records.record import AnyRecord, Record


class Shard(NamedTuple):
    number: int
    total: int

    def has_image(self, image: str) -> bool:
        if self.total == 1:
            return True
        digest = hashlib.sha256(image.encode(errors="replace")).digest()
        return int.from_bytes(digest[:8]) % self.total == self.number

    def has(self, record: AnyRecord) -> bool:
        """A record without an id goes by its file or its text, so that exactly one shard has it."""
        try:
            return self.total == 1 or self.has_image(image_of(record))
        except BadRecordError:
            return self.has_image(str(record.get("path") or lookup(record, "text")))

    def of(self, records: Iterable[Record]) -> Iterable[Record]:
        return records if self.total == 1 else Filtered(records, filter(self.has, records))


WHOLE = Shard(0, 1)


def parse_shard(written: str) -> Shard:
    numbers = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", written.strip())
    if not numbers or int(numbers[1]) >= int(numbers[2]):
        raise UsageError("--shard takes I/N, with I from 0 to N - 1, such as 0/4.")
    return Shard(int(numbers[1]), int(numbers[2]))
