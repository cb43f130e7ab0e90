"""`rank` against people's ratings, and against texts that are padded, half invented or wrong."""

import random
import re
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from common import data_folder, flickr8k, read_records

import capvar_cli as capvar

COMMON = "There is a man, a woman, a table, a tree, a building, a street, the sky and some grass."
COLOURS = "black red white blue brown green yellow purple orange gray pink".split()
COUNTS = "two four three six five".split()
IMAGES, GROUNDED_IMAGES = 150, 50


def swapped(text: str, words: list[str]) -> str:
    """With each of those words as the next one."""
    following = dict(zip(words, [*words[1:], words[0]], strict=True))
    pattern = re.compile(rf"\b({'|'.join(words)})\b", re.IGNORECASE)
    return pattern.sub(lambda found: following[found[0].lower()], text)


def unions(records: list[dict], images: Path | None = None) -> list[dict]:
    graphs = capvar.parse_sg(records, quiet=True)
    return capvar.union(capvar.ground(graphs, images=images) if images else graphs, quiet=True)


def show_rows(title: str, rows: list[dict]) -> None:
    print(f"{title:36}rank   score  precision  recall")
    for row in (row for row in rows if row["rank"]):
        figures = f"{row['rank']:4}{row['score']:8.3f}{row['precision']:11.3f}{row['recall']:8.3f}"
        print(f"  {row['group']:34}{figures}", flush=True)


def thumb(data: Path) -> None:
    rated = read_records(data / "judgements" / "thumb.jsonl.gz")
    texts = [{name: record[name] for name in ("image", "source", "text")} for record in rated]
    references = [
        {"image": image, "source": "references", "text": text}
        for image, listed in {record["image"]: record["references"] for record in rated}.items()
        for text in listed
    ]
    show_rows("THumB", capvar.rank(unions(texts + references), reference="references", quiet=True))
    for source in dict.fromkeys(record["source"] for record in rated):
        rating = fmean(record["human"] for record in rated if record["source"] == source)
        print(f"  people's rating of {source}: {rating:.2f}")


def writers(human: list[dict]) -> list[dict]:
    """An image's first two captions make the groups, and its other three are the references."""
    by_image, rng, records = defaultdict(list), random.Random(0), []
    for record in human:
        by_image[record["image"]].append(record["text"].rstrip(" .") + ".")
    for image, (first, second, *references) in by_image.items():
        one = rng.choice([own for own in by_image.values() if first not in own])[0]
        texts = {
            "one caption": first,
            "two captions": f"{first} {second}",
            "said three times": f"{first} {first} {first}",
            "with common objects": f"{first} {COMMON}",
            "with another image's caption": f"{first} {one}",
            "colours and counts swapped": swapped(swapped(first, COLOURS), COUNTS),
            "another image's caption": one,
        }
        sources = [*texts.items(), *(("references", text) for text in references)]
        records += [{"image": image, "source": source, "text": text} for source, text in sources]
    return records


def flickr(data: Path) -> None:
    found = unions(writers(flickr8k(data, "test", IMAGES)))
    show_rows("Flickr8k, by references", capvar.rank(found, reference="references", quiet=True))
    found = unions(writers(flickr8k(data, "test", GROUNDED_IMAGES)), data / "flickr8k" / "images")
    show_rows("by the image", capvar.rank(found, quiet=True))


if __name__ == "__main__":
    folder = data_folder(__doc__)
    thumb(folder)
    flickr(folder)
