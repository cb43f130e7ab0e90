"""Tables, charts and the report's frame. Nothing here knows an analysis by name."""
