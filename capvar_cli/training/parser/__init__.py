"""`train-parser`: from captions with graphs to a parser's folder."""
