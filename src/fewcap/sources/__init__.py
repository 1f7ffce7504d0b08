"""What proposes captions: retrieval, word-level captioners and pretrained models."""
