"""Limits on the size of inputs. Each is above what real collections hold; docs/inputs.md lists them."""

from fewcap.runtime.errors import FewcapError

MAX_PIXELS = 250_000_000  # a phone's largest photo has 200 million
MAX_ASPECT = 1_000  # the long side over the short one
MAX_IMAGE_BYTES = 2_000_000_000
MAX_CAPTION_CHARACTERS = 10_000
MAX_CAPTION_BYTES = 500_000_000  # of one file, and again once it is unpacked
MAX_CELLS = 20_000_000  # cells of a workbook or a Parquet file, or lines of a text file
MAX_NESTING = 64  # levels of JSON, or of folders


def check_limit(amount: int, limit: int, unit: str, subject: str = "it") -> None:
    if amount > limit:
        raise FewcapError(f"{subject} has {amount:,} {unit}, and the limit is {limit:,}")


def check_size(width: int, height: int) -> None:
    if not width * height:
        raise FewcapError("it has no pixels")
    check_limit(width * height, MAX_PIXELS, "pixels")
    check_limit(max(width, height) // max(min(width, height), 1), MAX_ASPECT, "times the other's length", "one side")
