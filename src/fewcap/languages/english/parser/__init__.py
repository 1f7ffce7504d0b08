"""The sentence parser: a small tagger and linker, trained on FACTUAL."""
