"""Retrieval for collections whose captions are formulas: a few sentences, used again and again."""
