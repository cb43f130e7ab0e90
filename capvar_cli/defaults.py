"""Defaults that the commands and the Python API share. Help reads them, so this imports nothing."""

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

PARSER_BEAMS = 5

IMAGE_ENCODER = "microsoft/resnet-50"
DESCRIBER_EPOCHS = 6

# docs/merging.md says how these two were chosen.
PATH_THRESHOLD = 0.5
EMBEDDING_THRESHOLD = 0.78

MAX_DRAWS = 2000
LENGTH_TOLERANCE = 0.2
RESAMPLES = 2000

ENGLISH_CAPTIONER = "HuggingFaceTB/SmolVLM-256M-Instruct"
MULTILINGUAL_CAPTIONER = "Qwen/Qwen3-VL-2B-Instruct"
WORKERS = 8
RETRIES = 5
TIMEOUT_SECONDS = 300

REQUESTS_A_SECOND = 1.0
LONGEST_ALT = 250
# docs/results.md gives the false alarms at this threshold.
LIKENESS_THRESHOLD = 0.7
# The cosine of a picture and its alt text, by GROUNDING_MODEL. docs/results.md gives its errors.
LEAST_FIT = 0.05

TRIALS = 30

MAX_SETS = 200

GROUNDING_MODEL = "google/siglip2-base-patch16-224"
MIN_SUPPORT = 0.5
