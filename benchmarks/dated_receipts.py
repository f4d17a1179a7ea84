"""Render till receipts: one or two dates among prices and codes, some photographed on a desk."""

import datetime
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from labelwright.synth.chance import RandomDraws
from labelwright.synth.degradations import Wear, degrade
from labelwright.synth.page import Page

# A date's form stands in brackets, and # is any digit.
_DATES = (
    *("Date : [%d/%m/%Y] %I:%M:%S %p", "[%d-%m-%y] %H:%M SH0# T# R00####", "[%d %b %Y] %H:%M"),
    *("[%m/%d/%y] %H:%M ### ## ####", "DATE:[%d/%m/%y] TIME:%H:%M", "[%d-%b-%Y] %I:%M %p"),
    *("Chk ### [%b%d'%y] %I:%M%p", "[%d.%m.%Y] %H:%M Bon ####", "[%d.%m.%y] %H:%M #### ##"),
    *("[%Y-%m-%d] %H:%M:%S", "%a [%d/%m/%Y]", "Bill date [%d%m%Y]", "%H:%M [%-m/%-d/%Y] Reg #"),
    *("[%b %-d, %Y] %-I:%M %p", "[%-dth %B %Y]", "Fecha [%d-dic-%Y]", "le [%d août %Y] à %H:%M"),
    *("Tarikh [%d Ogos %Y]", "Return by [%m/%d/%Y]", "[%Y%m%d] %H:%M", "[%d/%b/%y] POS #"),
)
_HEADS = (
    *("CORNER SHOP (######-X)", "NO ##, JALAN #/##", "TEL: 0#-#### ####", "(###) ###-####"),
    *("GST ID: 00##########", "Open 8.30-21.00", "INV No: CS########", "Table ## Pax #"),
)
_ITEMS = (
    *("# x #.## ##.##", "9555######### #.##", "MILK 1/2 GAL #.##", "MARS 51G #.##", "# MAYO #,##"),
    *("SCREW 3/8-16 #.##", "SET 12 ##.##", "# 1#.## 1#.##", "SR 6% ##.## 0.##", "EGGS 12/18 #.##"),
)
_FEET = ("TOTAL ##.##", "VISA ****#### Auth ######", "Ver 2.1#.#", "Ref 1#-0#-##-####", "THANK YOU")
_FONTS = ("DejaVuSansMono", "LiberationMono-Regular", "LiberationSansNarrow-Regular", "DejaVuSans")


def render_receipt(path: Path, seed: int) -> list[tuple[list[float], str]]:
    """Write one receipt, and give the ink's box and the text of each date on it."""
    chance = RandomDraws(seed)
    size, rule = chance.whole(14, 22), chance.pick("-=*-") * 34
    font = ImageFont.truetype(f"{chance.pick(_FONTS)}.ttf", size)
    when = datetime.datetime(2005, 1, 4) + datetime.timedelta(
        days=365.25 * chance.whole(0, 20) + 30.5 * chance.whole(0, 11) + chance.between(1, 14)
    )
    dates = [when.strftime(_DATES[(2 * seed + n) % len(_DATES)]) for n in range(2)]

    def some(lines: tuple[str, ...], count: int) -> list[str]:
        return chance.generator.choice(lines, count, replace=False).tolist()

    lines = [*some(_HEADS, 4), dates[0], rule, *some(_ITEMS, 5), rule, *some(_FEET, 3), dates[1]]
    paper = Image.new("L", (size * 25, round(size * 1.35 * (len(lines) + 6))), 255)
    draw, boxes, texts = ImageDraw.Draw(paper), [], []
    for row, line in enumerate(map(chance.fill, lines), start=1):
        x, y = 2 * size, 1.35 * size * row
        draw.text((x, y), line.replace("[", "").replace("]", ""), 0, font)
        if "[" in line:
            before, date = line.partition("]")[0].split("[")
            boxes.append(font.getbbox(date) + np.tile((x + font.getlength(before), y), 2))
            texts.append(date)
    for x in range(4 * size, 20 * size, 4):  # A bar code.
        draw.rectangle((x, y + 2 * size, x + chance.whole(0, 2), y + 4 * size), 0)
    outlines = np.array(boxes, np.float32)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    page = Page(paper, outlines, np.full(2, size), ["date"] * 2, texts, np.zeros(2, bool))
    page = degrade(page, Wear.draw(chance, 9 * size), chance)
    picture, rim = page.picture, 90 * (seed % 3 == 0)
    if rim:
        grain = Image.fromarray(chance.generator.normal(110, 25, (200, 12)).astype(np.uint8))
        picture = grain.resize((picture.width + 2 * rim, picture.height + 2 * rim))
        picture.paste(page.picture, (rim, rim))
    picture.save(path, quality=80)
    return list(zip((page.boxes(0) + rim).tolist(), texts, strict=True))
