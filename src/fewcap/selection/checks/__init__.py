"""What a draft may state, and what about it to doubt."""
