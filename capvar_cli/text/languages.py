"""Language tags as people write them."""

import re
from functools import lru_cache

from capvar_cli.errors import BadRecordError, UsageError

# Tags that are already in their usual form, so that most runs need not import langcodes.
_USUAL = frozenset(
    "ar bn cs da de el en es fa fi fil fr he hi hr hu id it ja ko mi nl no pl pt quz ro ru sv sw "
    "te th tr uk vi zh".split()
)


@lru_cache(maxsize=1024)
def normalise_language(written: str) -> str:
    """`DE`, `deu`, `de_DE` and `German` give `de`. A region that is not the usual one stays."""
    if written.lower() in _USUAL:
        return written.lower()
    # A private-use ending names a group of its own, such as the round trips in `en-x-via-de`.
    if private := re.fullmatch(r"(.+?)(-x(?:-[a-z0-9]{1,8})+)", written.strip().lower()):
        return normalise_language(private[1]) + private[2]
    import langcodes

    name = written.strip()
    tag = name.partition(".")[0].replace("_", "-")  # a locale ends in .UTF-8
    if len(tag.partition("-")[0]) <= 3 and langcodes.tag_is_valid(tag):
        language = langcodes.Language.get(
            langcodes.standardize_tag(tag, macro=not tag.startswith("quz"))
        )
    else:
        try:
            language = langcodes.find(name if len(name) > 2 else "?")
        except LookupError:
            language = langcodes.Language.make()
    if not language.language:
        raise BadRecordError(
            f"{written!r} is not a language. Use a BCP 47 tag such as de or pt-PT."
        )
    full, usual = language.maximize(), langcodes.Language.make(language.language).maximize()
    script = full.script if full.script != usual.script else None
    usual = langcodes.Language.make(language.language, script=script).maximize()
    territory = full.territory if full.territory != usual.territory else None
    return str(langcodes.Language.make(language.language, script=script, territory=territory))


def language_option(written: str, option: str) -> str:
    try:
        return normalise_language(written)
    except BadRecordError as error:
        raise UsageError(f"{option}: {error}") from None


def primary(tag: str) -> str:
    return tag.partition("-")[0]


def language_name(tag: str) -> str:
    import langcodes

    return langcodes.Language.get(tag).display_name()
