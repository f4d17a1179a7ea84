import io
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from labelwright.core import pictures
from labelwright.core.errors import ImageError
from labelwright.core.metadata import without_metadata

SECRET = b"private-place"
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def noise(seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (40, 56, 3), np.uint8))


def exif(orientation=1):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    tags[ExifTags.Base.Artist] = SECRET.decode()
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (51.0, 30.0, 0.0)
    return tags.tobytes()


def saved(format, **options):
    buffer = io.BytesIO()
    noise().save(buffer, format, **options)
    return buffer.getvalue()


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def chunk(kind, body):
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def with_segment(marker, body):
    clean = saved("JPEG")
    return clean[:20] + segment(marker, body) + clean[20:]


def between_scans():
    clean = saved("JPEG", progressive=True)
    last = clean.rindex(b"\xff\xda")
    return clean[:last] + segment(0xFE, SECRET) + clean[last:]


def with_jfif_thumbnail():
    clean = saved("JPEG")
    return clean[:2] + segment(0xE0, clean[6:18] + b"\5\1" + SECRET + b"..") + clean[20:]


def png_with_text():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", SECRET.decode())
    notes.add_itxt("XML:com.adobe.xmp", SECRET.decode())
    notes.add_text("Author", "x" * 2**21, zip=True)
    return saved("PNG", pnginfo=notes, exif=exif())


UPRIGHT = {
    "exif": lambda: saved("JPEG", exif=exif(), xmp=SECRET, comment=SECRET),
    "meaningless rotation": lambda: saved("JPEG", exif=exif(0)),
    "restart markers": lambda: saved("JPEG", exif=exif(), restart_marker_blocks=1),
    "rgb coding": lambda: saved("JPEG", exif=exif(), keep_rgb=True),
    "iptc": lambda: with_segment(0xED, b"Photoshop 3.0\0" + SECRET),
    "vendor block": lambda: with_segment(0xE5, SECRET),
    "thumbnail": lambda: with_segment(0xE0, b"JFXX\0\x10" + saved("JPEG", comment=SECRET)),
    "jfif thumbnail": with_jfif_thumbnail,
    "between scans": between_scans,
    "second image": lambda: saved("MPO", save_all=True, append_images=[noise(1)], exif=exif()),
    "appended image": lambda: saved("JPEG") + saved("JPEG", exif=exif()),
    "appended video": lambda: saved("JPEG") + b"\0\0\0\x18ftypmp42" + SECRET,
    "png text": png_with_text,
    "png late chunk": lambda: saved("PNG")[:-12] + chunk(b"prVt", SECRET) + chunk(b"IEND", b""),
    "png trailer": lambda: saved("PNG") + SECRET,
}


def portable(folder, content):
    source = folder / "source.img"
    source.write_bytes(content)
    target = folder / f"copy{pictures.read_header(source).portable_suffix}"
    pictures.write_portable(source, target)
    return source, target


@pytest.mark.parametrize("kind", UPRIGHT)
def test_an_upright_copy_loses_its_metadata_and_no_pixel(tmp_path, kind):
    source, target = portable(tmp_path, UPRIGHT[kind]())
    assert SECRET in source.read_bytes()
    assert SECRET not in target.read_bytes()
    assert pictures.read_header(target).plain
    with Image.open(target) as copy:
        assert not copy.getexif()
        assert copy.tobytes() == pictures.load(source).tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_clean_file_and_its_colour_profile_stay_as_they_are(format):
    clean = saved(format, icc_profile=PROFILE)
    assert without_metadata(clean) == clean
    assert without_metadata(saved(format, icc_profile=PROFILE, exif=exif())) == clean


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_converted_copy_is_upright_and_has_no_metadata(tmp_path, format):
    source, target = portable(tmp_path, saved(format, exif=exif(6), xmp=SECRET, comment=SECRET))
    assert SECRET not in target.read_bytes()
    with Image.open(target) as copy:
        assert not copy.getexif()
        assert copy.size == pictures.load(source).size


def test_a_truncated_jpeg_is_not_passed_off_as_whole(tmp_path):
    with pytest.raises(ImageError, match="truncated"):
        portable(tmp_path, saved("JPEG", exif=exif())[:-300])
