"""The command line, derived from the signatures in `api`."""
