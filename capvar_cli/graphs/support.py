"""Reading `support`: how well the image bears out each object of a text."""

from capvar_cli.graphs.ground import support_of, unsupported_objects

__all__ = ["support_of", "unsupported_objects"]
