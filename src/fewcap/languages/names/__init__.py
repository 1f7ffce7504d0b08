"""Places, people, brands, dates and codes in captions: finding them, and writing a caption without them."""
