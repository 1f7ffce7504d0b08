"""English words that join a caption's content, and are not content themselves."""

PREPOSITIONS = frozenset(
    """about above across after against ahead along alongside amid among around as at atop away before behind
    below beneath beside between beyond by close down during far for from in inside into near nearby next of
    off on onto opposite out outside over past side through throughout to toward towards under underneath up
    upon with within without""".split()
)
FUNCTION_WORDS = PREPOSITIONS | {"a", "an", "the", "and", "is", "are", "'s", ","}
