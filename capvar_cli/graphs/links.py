"""Moved."""

from capvar_cli.graphs.merger import MergeMode, MergeSettings

__all__ = ["MergeMode", "MergeSettings"]
