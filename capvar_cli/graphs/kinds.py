"""Moved."""

from capvar_cli.graphs.vocabulary import OTHER, broad_kind

__all__ = ["OTHER", "broad_kind"]
