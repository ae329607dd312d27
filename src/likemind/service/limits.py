"""What one request may ask for. Anything larger is refused before work begins."""

MOST_BODY_BYTES = 8 << 20
MOST_IN_A_BATCH = 10_000  # events, users, items, or the items of a history
MOST_ITEMS = 1000  # in a list, counting the pages before it
MOST_AUDIENCE = 100_000
MOST_REQUEST_RULES = 32
MOST_EXPLAINED = 100
MOST_PAIRS = 1000
MOST_ID_CHARACTERS = 256
MOST_TEXT_CHARACTERS = 10_000
MOST_ATTRIBUTES = 256
MOST_CONDITIONS = 16  # context names, or filters
LARGEST_VALUE = 10**9
