"""Moved."""

from capvar_cli.text.words import split_sentences

__all__ = ["split_sentences"]
