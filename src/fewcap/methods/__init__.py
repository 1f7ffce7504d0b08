"""One file a method. Each says what an undescribed image adds to the loss."""
