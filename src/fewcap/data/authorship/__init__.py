"""Whose caption each image has: what people wrote, accepted and rejected, and which drafts were handed out."""
