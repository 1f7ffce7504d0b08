"""Tables: their files, columns and cells."""
