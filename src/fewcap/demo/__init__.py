"""`fewcap demo`: a whole run on synthetic scenes."""
