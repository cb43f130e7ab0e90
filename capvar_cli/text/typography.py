"""Moved."""

from capvar_cli.text.treebank import untokenised

__all__ = ["untokenised"]
