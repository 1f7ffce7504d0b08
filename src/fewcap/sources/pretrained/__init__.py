"""A pretrained image-text-to-text model (the "base"), fine-tuned with LoRA or prompted with examples."""
