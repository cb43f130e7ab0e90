from capvar_cli.measures.metrics import Scorer as Scorer
from capvar_cli.measures.metrics import from_counts as from_counts
