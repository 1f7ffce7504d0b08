"""Writing captions out, with one module for each format. No writer replaces a caption that a person wrote."""
