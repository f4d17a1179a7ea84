"""Find fonts, and know which characters each can really draw."""

import io
import logging
import os
import re
import string
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from PIL import ImageFont

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.items import fingerprint

BUNDLED, SYSTEM = "bundled", "system"
SUFFIXES = (".ttf", ".otf", ".ttc", ".otc")
_PRINTABLE = frozenset(string.ascii_letters + string.digits + string.punctuation)
# The text fonts among Matplotlib's. The rest are mathematical symbols.
_BUNDLED_PATTERNS = ("DejaVu*", "STIXGeneral*", "cmr10*", "cmb10*", "cmss10*", "cmtt10*")
_MOST_SYSTEM_FONTS = 60
# A last-resort font gives one framed placeholder to a whole range of characters.
_MOST_CHARACTERS_A_GLYPH = 8
_NUMBERED_GLYPH = re.compile(r"(uni|u|cid|glyph|gid|g)[0-9A-F]", re.ASCII)


@dataclass(frozen=True)
class Font:
    """A font, with the characters that it can draw."""

    name: str
    path: Path | None
    """None for the font inside Pillow."""
    characters: frozenset[str] = field(repr=False)
    """Those that it has, of the ones that it was asked about."""
    bold: bool
    italic: bool

    def draws(self, text: str) -> bool:
        """Whether it has every character of the text."""
        return self.characters.issuperset(text)

    def face(self, size: float, *, shaped: bool = False) -> ImageFont.FreeTypeFont:
        """The font at a size.

        `shaped` joins and reorders letters as their script requires, which is slower.
        """
        return _face(self.path, max(4.0, round(size * 2) / 2), shaped)


@dataclass(frozen=True)
class FontBook:
    """The fonts that pages are set in, and those that stand in for missing characters."""

    fonts: tuple[Font, ...]
    """What pages are set in."""
    spares: tuple[Font, ...] = ()
    """Only for words that none of those can draw."""
    faults: tuple[str, ...] = ()
    """The user's font files that were passed over, each with its cause."""

    @classmethod
    def find(cls, places: Sequence[str | Path] = (), characters: Iterable[str] = ()) -> "FontBook":
        """The fonts in these places.

        A place is a font file, a folder, `bundled` or `system`; by default, those two.

        `characters` are the ones to be drawn besides ASCII.
        """
        wanted = _PRINTABLE | frozenset(characters)
        places = places or (BUNDLED, SYSTEM)
        bundled = [font for font in _readable(_bundled_files(), wanted, []) if _writes(font)]
        faults: list[str] = []
        fonts: list[Font] = []
        for place in places:
            if place not in (BUNDLED, SYSTEM):
                fonts += _users_fonts(Path(place).expanduser(), wanted, faults)
        spares = bundled
        if BUNDLED in places:
            fonts, spares = fonts + bundled, []
        if SYSTEM in places:
            more, rare = _system_fonts(wanted, [*fonts, *spares])
            fonts, spares = fonts + more, spares + rare
        if not fonts:
            raise LabelwrightError("This system has no text fonts. Use --fonts bundled.")
        return cls(tuple(fonts), tuple(spares), tuple(faults))

    def stand_in(self, font: Font, text: str) -> Font | None:
        """The font most like `font` that has every character of `text`."""
        for choices in (self.fonts, self.spares):
            if able := [other for other in choices if other.draws(text)]:
                return min(able, key=lambda o: (o.bold != font.bold) + (o.italic != font.italic))
        return None

    def lacking(self, text: str) -> set[str]:
        """The characters of `text` that no font has."""
        return set(text).difference(*(font.characters for font in (*self.fonts, *self.spares)))


def _users_fonts(place: Path, wanted: frozenset[str], faults: list[str]) -> list[Font]:
    if not place.exists():
        raise LabelwrightError(
            f"The font {place} does not exist. Give --fonts a font file, a folder of them, "
            f"{BUNDLED} or {SYSTEM}."
        )
    own: list[str] = []
    fonts = list(_readable([place] if place.is_file() else _files_in(place), wanted, own))
    faults += own
    if not fonts:
        cause = own[0] if own else f"{place} holds no {', '.join(SUFFIXES)} file"
        raise LabelwrightError(f"{cause}. Give --fonts a TrueType or OpenType text font.")
    return fonts


def _system_fonts(wanted: frozenset[str], known: list[Font]) -> tuple[list[Font], list[Font]]:
    """A sample of the text fonts, and any others that have a character that those lack."""
    taken = {font.path.name for font in known if font.path}
    files = {path.name: path for folder in _system_folders() for path in _files_in(folder)}
    shuffled = [files[name] for name in sorted(files.keys() - taken, key=fingerprint)]
    fonts = [f for f in _readable(shuffled[:_MOST_SYSTEM_FONTS], wanted, []) if _writes(f)]
    missing = wanted.difference(*(font.characters for font in (*known, *fonts)))
    rare = []
    for font in _readable(shuffled if missing else [], wanted, []):
        if missing & font.characters:
            rare.append(font)
            if not (missing := missing - font.characters):
                break
    return fonts, rare


def _writes(font: Font) -> bool:
    return font.draws(string.ascii_letters + string.digits)


def _readable(
    paths: Iterable[Path | None], wanted: frozenset[str], faults: list[str]
) -> Iterator[Font]:
    for path in paths:
        try:
            font = _read(path, wanted)
        except Exception as error:  # fontTools raises whatever a damaged table happens to cause.
            faults.append(f"{path} is not a font that can be read ({one_line(error)})")
            continue
        if any(character.isalpha() for character in font.characters):
            yield font
        else:
            faults.append(f"{path} has none of the text's letters")


@lru_cache(maxsize=256)
def _read(path: Path | None, wanted: frozenset[str]) -> Font:
    from fontTools import agl
    from fontTools.ttLib import TTFont

    # It warns of harmless oddities, such as a creation date before 1970.
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    face = _face(path, 12, False)
    with TTFont(path or io.BytesIO(face.font_bytes), lazy=True, fontNumber=0) as file:
        glyphs = file.getBestCmap() or {}
        placeholder = file.getGlyphName(0)
    uses = Counter(glyphs.values())

    def has(character: str) -> bool:
        glyph = glyphs.get(ord(character), placeholder)
        if glyph == placeholder or uses[glyph] > _MOST_CHARACTERS_A_GLYPH:
            return False
        # Symbol and TeX fonts put other signs at ASCII's codes, and the glyph's name tells.
        if not character.isascii() or agl.toUnicode(glyph, isZapfDingbats=True) == character:
            return True
        return bool(_NUMBERED_GLYPH.match(glyph))

    name = " ".join(filter(None, face.getname()))
    bold = any(word in name.lower() for word in ("bold", "black", "heavy", "cmb"))
    italic = any(word in name.lower() for word in ("italic", "oblique"))
    return Font(name, path, frozenset(filter(has, wanted)), bold, italic)


@lru_cache(maxsize=128)
def _face(path: Path | None, size: float, shaped: bool) -> ImageFont.FreeTypeFont:
    if path is None:
        return cast(ImageFont.FreeTypeFont, ImageFont.load_default(size))
    return ImageFont.FreeTypeFont(
        path, size, layout_engine=None if shaped else ImageFont.Layout.BASIC
    )


def _bundled_files() -> list[Path | None]:
    """Matplotlib is located and not imported, which would build its own font cache."""
    spec = find_spec("matplotlib")
    if not (spec and spec.origin):
        raise LabelwrightError("The bundled fonts are missing. Run `pip install matplotlib`.")
    folder = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf"
    return [None, *sorted(path for pattern in _BUNDLED_PATTERNS for path in folder.glob(pattern))]


def _system_folders() -> list[Path]:
    if sys.platform == "win32":
        roots = (os.environ.get("WINDIR", ""), os.environ.get("LOCALAPPDATA", ""))
        return [Path(roots[0], "Fonts"), Path(roots[1], "Microsoft/Windows/Fonts")]
    if sys.platform == "darwin":
        return [root / "Library/Fonts" for root in (Path("/System"), Path("/"), Path.home())]
    shared = (Path("/usr"), Path("/usr/local"), Path.home() / ".local")
    return [*(root / "share/fonts" for root in shared), Path.home() / ".fonts"]


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
