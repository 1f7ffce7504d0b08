"""The training loop, its checkpoints and its record of each round."""
