"""Converting images of any bit depth to the 8 bits that a backbone needs."""

import numpy as np

MOST_SAMPLED = 1_000_000  # values that decide the range
FULL_WHITE, FULL_CONTRAST = 2**14, 2**12  # 16-bit values that reach the first, and span the second, use all their bits
FEWEST_TONES = 16  # a drawing or a map of classes has fewer, and each of them counts
RARE = 0.1  # percent of the values, at either end


def to_bytes(values: np.ndarray, no_data: float | None = None, inverted: bool = False) -> np.ndarray:
    """Stretch the range in use from black to white. All bands share one range, so that colours are kept."""
    if values.dtype in (np.uint8, np.bool_):
        levels = values * np.uint8(255) if values.dtype == np.bool_ else values
        return 255 - levels if inverted else levels
    with np.errstate(all="ignore"):
        known = np.isfinite(values)
        if no_data is not None:
            known &= values != (values.dtype.type(no_data) if values.dtype.kind == "f" else no_data)
        low, high = _range_in_use(values[known])
        is_16_bit = (values.dtype.kind, values.dtype.itemsize) == ("u", 2)
        if is_16_bit and (low == high or (high >= FULL_WHITE and high - low >= FULL_CONTRAST)):
            levels = (values >> 8).astype(np.uint8)
        else:
            levels = np.empty(values.shape, np.uint8)
            for row, line in enumerate(values):  # a whole raster in float64 might not fit
                levels[row] = ((line.astype(np.float64).clip(low, high) - low) * (255 / (high - low or 1))).round()
    return (255 - levels if inverted else levels) * known


def _range_in_use(values: np.ndarray) -> tuple[float, float]:
    """The lowest and highest values, ignoring far outliers such as unmarked no-data values and hot pixels."""
    if not values.size:
        return 0, 0
    if values.size > MOST_SAMPLED:
        values = values[np.random.default_rng(0).integers(values.size, size=MOST_SAMPLED)]
    values = values.astype(np.float64)
    inner = values[(values > values.min()) & (values < values.max())]  # no-data can be most of a tile
    low, high = np.percentile(inner, [RARE, 100 - RARE]) if len(np.unique(inner)) >= FEWEST_TONES else (0, 0)
    if low < high:
        values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return float(values.min()), float(values.max())
