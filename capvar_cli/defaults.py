"""Defaults that several places need. Help reads them, so this imports nothing."""

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

PARSER_BEAMS = 5

# docs/merging.md says how these two were chosen.
PATH_THRESHOLD = 0.5
EMBEDDING_THRESHOLD = 0.78

MAX_DRAWS = 2000
RESAMPLES = 2000

ENGLISH_CAPTIONER = "HuggingFaceTB/SmolVLM-256M-Instruct"
MULTILINGUAL_CAPTIONER = "Qwen/Qwen3-VL-2B-Instruct"
WORKERS = 8
RETRIES = 5
TIMEOUT_SECONDS = 300

MAX_SETS = 200

GROUNDING_MODEL = "google/siglip2-base-patch16-224"
MIN_SUPPORT = 0.5
ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
