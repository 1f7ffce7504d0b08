"""Choosing among candidate captions, for a draft or for a pseudo-label, and saying how sure the choice is."""
