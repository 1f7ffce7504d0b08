"""Image files: decoding them, checking them and telling them apart."""
