"""`train-desc` and `describe`: models that write a description or a caption."""
