"""Pages through `extract` and `audit`, in this process."""

import html
import tempfile
from pathlib import Path

import capvar_cli


def extracted(text, ending, **options):
    with tempfile.TemporaryDirectory() as folder:
        (page := Path(folder, f"page.{ending}")).write_text(text, encoding="utf-8")
        return capvar_cli.extract(page, **options)


def uses(text, ending, **options):
    """One for each image, with both of its texts and the address that the page wrote."""
    found = {}
    for record in extracted(text, ending, **options):
        use = found.setdefault(record["pair"], {"description": "", "caption": "", **record})
        use[record.get("kind")] = record.get("text")
        use["address"] = record.get("src", "" if "inline-" in record["image"] else record["image"])
    return list(found.values())


def audit(records, **options):
    return capvar_cli.audit(records, **{"quiet": True, **options})


def dump(*pages, lang="en", namespace="File", base="https://en.wikipedia.org/wiki/Main_Page"):
    head = f'<mediawiki xml:lang="{lang}"><siteinfo><base>{base}</base><namespaces>'
    head += f'<namespace key="6">{namespace}</namespace></namespaces></siteinfo>\n'
    page = "<page><title>P{}</title><ns>0</ns><revision><text>{}</text></revision></page>\n"
    body = "".join(page.format(n, html.escape(text)) for n, text in enumerate(pages))
    return f"{head}{body}</mediawiki>"
