"""`fewcap serve`: a model behind HTTP."""
