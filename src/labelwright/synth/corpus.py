"""The text that pages are filled with."""

import codecs
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.synth.chance import RandomDraws

_SUFFIXES = (".txt", ".text", ".md")
_MOST_BYTES = 8_000_000
# A script without spaces, or a web address, would otherwise give words wider than the page.
_LONGEST_WORD = 28


@dataclass(frozen=True)
class Corpus:
    """The words that pages are filled with."""

    words: tuple[str, ...]
    may_hold_fields: bool = True
    """Whether a date or another field can stand unmarked among the words."""

    @classmethod
    def built_in(cls) -> "Corpus":
        """The corpus that comes with the package."""
        text = Path(__file__).with_name("corpus.txt").read_text("utf-8")
        return cls(tuple(text.split()), may_hold_fields=False)

    @classmethod
    def read(cls, places: Sequence[Path]) -> "Corpus":
        """The corpus in text files and folders of them: an equal share of each, up to 8 MB."""
        files = [file for place in places for file in _files(place)]
        most = max(_MOST_BYTES // len(files), 1000)
        words = [word for file in files for word in read_text(file, most).split()]
        if not words:
            raise LabelwrightError(f"{places[0]} holds no words. Give --corpus a file of text.")
        return cls(tuple(piece for word in words for piece in _pieces(word)))

    @property
    def characters(self) -> set[str]:
        """The characters of its words, with the capitals that headings are set in."""
        own = "".join(set("".join(self.words)))
        return set(own + own.upper() + own.title())

    def run(self, chance: RandomDraws, count: int) -> list[str]:
        """Consecutive words from a random place, going round at the end."""
        start = chance.whole(0, len(self.words) - 1)
        return [self.words[(start + step) % len(self.words)] for step in range(count)]


def read_text(path: Path, most: int = _MOST_BYTES) -> str:
    """A file's text.

    UTF-8, UTF-16 with its mark, or else Windows' Western code page; without control codes.
    """
    if not path.is_file():
        raise LabelwrightError(f"{path} is not a file. Check the path.")
    with path.open("rb") as file:
        content = file.read(most)
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not is_wide and (b"\0" in content or content.startswith(b"%PDF")):
        raise LabelwrightError(f"{path} is not plain text. Save it as a UTF-8 .txt file.")
    try:
        # Incremental, because the cut may fall inside a character.
        text = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8-sig")().decode(content)
    except UnicodeDecodeError:
        text = content.decode("cp1252", "ignore")
    unseen = {ord(c): None for c in set(text) if not (c.isspace() or _shows(c))}
    return unicodedata.normalize("NFC", text.translate(unseen))


def _shows(character: str) -> bool:
    return unicodedata.category(character) not in ("Cc", "Cf")


def _files(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    if files := sorted(
        p for p in place.rglob("*") if p.suffix.lower() in _SUFFIXES and p.is_file()
    ):
        return files
    raise LabelwrightError(f"{place} holds no .txt or .md file. Give --corpus a file of text.")


def _pieces(word: str) -> Iterator[str]:
    step = len(word) if len(word) <= _LONGEST_WORD else _LONGEST_WORD // 3
    return (word[start : start + step] for start in range(0, len(word), step))
