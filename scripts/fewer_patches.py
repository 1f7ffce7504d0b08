"""A copy of SmolVLM that reads a smaller tile, to give as a captioner.

python scripts/fewer_patches.py SIDE FOLDER
"""

import sys
from pathlib import Path

from fewcap.sources.pretrained.base import USUAL, Base


def main(side: int, folder: Path) -> None:
    base = Base(USUAL, precision="float32")
    processor, merged = base.processor, base.config.vision_config.patch_size * base.config.scale_factor
    processor.image_processor.max_image_size, processor.image_seq_len = {"longest_edge": side}, (side // merged) ** 2
    processor.save_pretrained(folder)
    base.model.save_pretrained(folder)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
