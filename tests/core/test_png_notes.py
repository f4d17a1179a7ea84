import pytest
from PIL import Image, PngImagePlugin

from labelwright.core import pictures
from labelwright.core.errors import ImageError


def test_long_metadata_is_read_and_left_out_of_exports(tmp_path, monkeypatch):
    notes, path, copy = PngImagePlugin.PngInfo(), tmp_path / "a.png", tmp_path / "copy.png"
    notes.add_itxt("XML:com.adobe.xmp", "<li>xmp.did:0123</li>" * 100_000, zip=True)
    Image.new("RGB", (30, 20), "red").save(path, pnginfo=notes)
    pictures.write_portable(path, copy)
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 2**20)
    assert Image.open(copy).getpixel((0, 0)) == (255, 0, 0)
    with pytest.raises(ImageError, match="metadata is past the limit"):
        pictures.load(path)
