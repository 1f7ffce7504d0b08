"""Problems in a collection that a user should hear of."""
