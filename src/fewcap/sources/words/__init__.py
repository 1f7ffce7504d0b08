"""Word-level captioners: trained from scratch, with a token for each word of the user's captions."""
