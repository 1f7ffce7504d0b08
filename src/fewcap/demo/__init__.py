"""`fewcap demo`: the main job, on scenes that it draws itself."""
