"""Users' text in HTML and SVG."""

import html
import re

# XML cannot hold these, even escaped.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def xml_safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def xml_text(text: str) -> str:
    return html.escape(xml_safe(text))
