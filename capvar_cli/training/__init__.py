"""The describer, and the code that trains the parser."""
