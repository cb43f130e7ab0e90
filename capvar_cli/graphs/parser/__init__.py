"""The one-pass scene-graph parser, as it runs. training/parser/ trains it."""
