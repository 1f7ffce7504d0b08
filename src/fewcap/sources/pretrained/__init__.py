"""A pretrained image-text-to-text model, fine-tuned with LoRA."""
