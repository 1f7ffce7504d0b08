"""HTML pages and SVG drawings. They are made from plain data, are self-contained, and run no script."""
