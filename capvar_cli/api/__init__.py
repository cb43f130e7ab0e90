"""One function for each command, in a module for each job.

A signature is the only declaration of its options, their help and their defaults. A function
imports its work only when it runs, so that `import capvar_cli` and `--help` stay quick.
"""

# As `capvar --help` lists them.
SECTIONS = {
    "Get texts": ["import", "caption", "translate", "check", "sample"],
    "Ask whether several languages say more than one": (
        "parse-sg union coverage compare overlap plan missing".split()
    ),
    "Find which captioner says most, and how much of it is true": ["ground", "rank", "score"],
    "Choose captions to train on": ["select", "export", "split"],
    "Check a site's alt text": ["extract", "audit"],
    "Compare wording": ["pos", "stats", "ngrams", "similarity", "probe"],
    "Train a model, and ask people": ["train-desc", "describe", "train-parser", "study"],
    "Show results": ["report", "draw"],
    "Upkeep": ["resources", "completion"],
}
NAMES = [name for names in SECTIONS.values() for name in names]
