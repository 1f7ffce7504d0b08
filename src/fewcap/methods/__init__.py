"""Training methods, one in each file. A method defines what an undescribed image adds to the loss."""
