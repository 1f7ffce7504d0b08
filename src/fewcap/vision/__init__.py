"""The frozen backbone, weak views and the feature cache."""
