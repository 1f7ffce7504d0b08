"""All that depends on the captions' language: their words, their graphs and the rules of wording."""
