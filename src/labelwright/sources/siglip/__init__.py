"""SigLIP and SigLIP 2, which embed images and texts in one space."""

from labelwright.sources.siglip.model import DEFAULT_SIGLIP, Siglip, class_prompts

__all__ = ["DEFAULT_SIGLIP", "Siglip", "class_prompts"]
