"""Images that Pillow would misread: those with more than 8 bits, or with bands that are not colours."""

import logging
from dataclasses import dataclass
from typing import IO

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from fewcap.data.checks.limits import MAX_IMAGE_BYTES, check_limit, check_size
from fewcap.data.images import jpeg_xl
from fewcap.data.images.bands import band_numbers
from fewcap.data.images.bit_depth import to_bytes
from fewcap.runtime.errors import FewcapError

ORIENTATION, NO_DATA = 274, 42113  # TIFF's tag, and GDAL's
MOST_BANDS = 16  # an array saved as it was, [H, W, bands], has no more; a stack of pages is wider

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # a file that cannot be read is named anyway


@dataclass(frozen=True)
class Raster:
    samples: np.ndarray  # [H, W, bands]
    has_alpha: bool = False  # whether the file says that the band after the colours is alpha
    premultiplied: bool = False
    inverted: bool = False
    no_data: float | None = None
    orientation: int = 1

    def picture(self, bands: str = "") -> Image.Image:
        """An 8-bit image, not yet rotated. Its `info` has the band count if some were dropped without `--bands`."""
        count, asked = self.samples.shape[2], band_numbers(bands)
        if asked and max(asked) >= count:
            raise FewcapError(f"it has {count} band{'s' * (count > 1)}, and --bands asks for band {max(asked) + 1}")
        shown = asked or ([0, 1, 2] if count - self.has_alpha >= 3 else [0])
        levels = to_bytes(self.samples[..., shown], self.no_data, self.inverted)
        alpha = _opacity(self.samples[..., len(shown)]) if self.has_alpha and not asked else None
        if alpha is not None:
            cover = np.float32(1) if self.premultiplied else alpha
            levels = (levels * cover + 255 * (1 - alpha)).round().clip(0, 255).astype(np.uint8)
        image = Image.fromarray(levels if len(shown) == 3 else levels[..., 0])
        image.getexif()[ORIENTATION] = self.orientation
        if not asked and count > len(shown) + (alpha is not None):
            image.info["bands"] = count
        return image


def read_tiff(file: IO[bytes], bands: str) -> Raster | None:
    """The first image. None for palettes, inks and old compressions, which Pillow reads well."""
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        check_size(page.imagewidth, page.imagelength)
        plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
        plain |= (page.photometric, page.compression) == (PHOTOMETRIC.YCBCR, COMPRESSION.JPEG)
        if not plain or page.compression == COMPRESSION.OJPEG or page.compression not in tifffile.TIFF.DECOMPRESSORS:
            return None
        if page.dtype is None or page.dtype.kind not in "buif":
            raise FewcapError("its samples are of a type that is not supported")
        if (axis := _band_axis(tiff, bands)) is not None:
            check_limit(tiff.series[0].nbytes, MAX_IMAGE_BYTES, "bytes once unpacked")
            samples = np.moveaxis(tiff.series[0].asarray(maxworkers=1), axis, 2)
        else:
            check_limit(page.nbytes, MAX_IMAGE_BYTES, "bytes once unpacked")
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # [planes, H, W, samples in each]
            samples = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        if samples.dtype == np.uint8 and page.bitspersample < 8:
            samples = samples * np.uint8(255 // (2**page.bitspersample - 1))
        extra = page.extrasamples[0] if page.extrasamples and samples.shape[2] in (2, 4) else None
        return Raster(
            samples,
            has_alpha=extra in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA),
            premultiplied=extra == EXTRASAMPLE.ASSOCALPHA,
            inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            no_data=float(text.replace(",", ".")) if (text := page.tags.valueof(NO_DATA, "").strip()) else None,
            orientation=int(page.tags.valueof(ORIENTATION, 1)),
        )


def read_deep(file: IO[bytes], image: Image.Image) -> Raster:
    """JPEG XL; or a 16-bit PNG or a JPEG 2000 file, whose colours Pillow would cut to their top 8 bits."""
    file.seek(0)
    if image.format == jpeg_xl.FORMAT:  # its decoder turns it upright
        samples = np.atleast_3d(imagecodecs.jpegxl_decode(file.read(), index=0, numthreads=1))
        return Raster(samples, samples.shape[2] in (2, 4))
    decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
    samples = np.atleast_3d(decode(file.read()))
    return Raster(samples, samples.shape[2] in (2, 4), orientation=image.getexif().get(ORIENTATION, 1))


def _band_axis(tiff: tifffile.TiffFile, bands: str) -> int | None:
    """Where the bands are, if they are not within the first page."""
    if tiff.pages.first.samplesperpixel > 1 or not tiff.pages.is_multipage or (series := tiff.series[0]).ndim != 3:
        return None
    if series.kind == "shaped" and series.shape[2] <= MOST_BANDS < series.shape[0]:
        return 2
    return 0 if bands or series.axes[0] == "C" else None


def _opacity(band: np.ndarray) -> np.ndarray | None:
    """Alpha [H, W, 1], from 0 to 1. None if most values lie in between, as in an infrared band labelled as alpha."""
    full = float(band.max())
    if full not in (1, 255, 65535) or 2 * np.count_nonzero((band == 0) | (band == full)) < band.size:
        return None
    return (band.astype(np.float32) / np.float32(full))[..., None]
