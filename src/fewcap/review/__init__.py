"""`fewcap review`: a local page on which a person captions a collection, from the first caption to the export."""
