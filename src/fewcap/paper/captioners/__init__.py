"""The paper's supervised captioners, one to a file, and the parts that its systems share."""
