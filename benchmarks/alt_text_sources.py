"""What extract misses in real projects' docs: lines that look like an image, and gave nothing.

Give it unpacked source packages. The lines that it prints are for reading: most are examples in
listings.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

from capvar_cli.alttext.extract import Site

LIKE_AN_IMAGE = re.compile(
    r"!\[[^\]]*\][(\[]|<(?:img|\w*Image)\b|\.\. (?:\|.*\| )?(?:image|figure)::"
    r"|\{(?:image|figure|figure-md)\}|\{(?:\{[<%]|%) *(?:include \S*)?(?:figure|img|image|picture)"
)


def candidates(text: str) -> list[tuple[int, str]]:
    lines = enumerate(text.split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if LIKE_AN_IMAGE.search(line)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    for folder in parser.parse_args().folders:
        counts = Counter[str]()
        for page in Site([folder], lambda _: False):
            counts["faulty pages" if page.fault else "pages"] += 1
            counts.update("reported" if use.alt_status == "unread" else "read" for use in page.uses)
            seen = {use.line for use in page.uses}
            for number, line in candidates(Path(page.file).read_text("utf-8", "replace")):
                if number not in seen:
                    counts["neither"] += 1
                    print(f"  {page.file}:{number}: {line[:70]}")
        print(folder.name, dict(counts))
