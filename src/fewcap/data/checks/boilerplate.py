"""Recognising the stock text that cameras and programs write into an image's description."""

import re

_WRITTEN_BY_A_MACHINE = re.compile(
    r"""(?!(AN?|THE)\ )([A-Z][A-Z\d.&-]*\ +){0,3}(DIGITAL\ (STILL\ )?CAMERA|CAMERA\ PICTURES|DSC)
    | (KODAK|SANYO|SAMSUNG|MINOLTA)\ Digital\ (Still\ )?Camera | SAMSUNG(\ CSC)?
    | Digital\ (Still)?Camera | Digital\ Image | DCF\ 1\.0
    | Exif_JPEG\w* | DCIM([\\/]\S*)? | <[\w\ ,/.-]*\d[\w\ ,/.-]*> | My\ beautiful\ picture | LEAD\ Technologies\ Inc.*
    | (IMG|DSC[NF]?|DJI|PICT|GOPR|_MG|_DSC)_?\d{4,}(\.\w{3,4})?
    | (?i: (([A-Z]:)?[\\/].* | \S+) \.(jpe?g|png|tiff?|hei[cf]|webp|bmp|gif|dng|cr[23]|nef|arw|raw|mp4|mov) )
    | ([A-Z]:)?(\S*[\\/])?DCIM[\\/]\S* | (IMG|PXL|VID)[-_]\d{8}[-_]\w+ | P\d{7} | Maker:\w,Date:.* | binary\ comment
    | AppleMark | Lavc\d[\d.]* | File\ written\ by\ Adobe.* | Optimized\ by\ JPEGmini.* | Intel\(R\)\ (JPEG|IPP).*
    | ACD\ Systems\ Digital\ Imaging | Compressed\ by\ jpeg-recompress | Created\ by\ OpenJPEG.* | filter:\ ?\w+;.*
    | default | Screenshot | dav | sdr | mde | cof | rbt | oznor\w*
    | (Created|Processed|Edited|Made)\ (with|by|in)\ (The\ )?(GIMP|VSCO|Snapseed|Polarr|Canva|ImageMagick|Photoshop).*
    | CREATOR:\ gd-jpeg.* | ImageJ=.* | \{"shape":.* | <\?xml.* | <OME.* | Aperio\ Image\ Library.*""",
    re.VERBOSE | re.DOTALL,
)


def is_boilerplate(text: str) -> bool:
    return bool(_WRITTEN_BY_A_MACHINE.fullmatch(text))
