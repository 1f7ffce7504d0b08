"""A photo's own metadata: XMP, IPTC and EXIF."""
