"""English: a scene-graph parser, a general vocabulary, and rules of wording."""
