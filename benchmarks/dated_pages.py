"""Render forms and receipts with dates, and with the numbers that look like them."""

import datetime
import io
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

# Each is the text before a date, the date's form, and the text after it.
_DATES = (
    *(("Date: ", form, "") for form in ("%m/%d/%y", "%d.%m.%Y", "%B {d}, %Y", "%d-%b-%y")),
    *(("DATE ", form, "") for form in ("{m}/{d}/%y", "%d %m %Y", "%y%m%d", "{m}-{d}-%y")),
    ("", "%Y-%m-%d", "T14:05:09"),
    ("", "%d/%m/%Y", " 8:13:39 PM"),
    ("Printed ", "%Y/%m/%d", " 17:42"),
    ("Monday, ", "{d} %B %Y", ""),
    ("signed this ", "{d}th day of %B, %Y", " in Ohio"),
    ("Please reply by ", "%b. {d}, %Y", " at the latest."),
    ("Berlin, den ", "{d}. März %Y", ""),
    ("Fait le ", "{d} février %Y", " à Lyon"),
    ("Madrid, ", "{d} de octubre de %Y", ""),
    ("Valid until ", "%d%b%Y", ""),
    ("Bon 4471  ", "%d.%m.%y", " 09:15"),
    ("Statement for ", "%B %Y", ""),
)
_OTHERS = (
    *("Tel. (212) 880-3454", "Fax 01.23.45.67.89", "Part no. 10-12-14", "Version 2.4.10"),
    *("3/4 inch pipe, 1/2 dozen", "Total 1,204.98", "Order 12-03-2018-0042", "IP 10.12.20.18"),
    *("SSN 078-05-1120", "Open 24/7, 9:30-17:00", "Section 4.2.11 may apply", "Mix 50/30/20"),
    *("Qty 12  10.00  120.00", "Invoice No 20110304", "Page 1/3", "You may 12 times renew"),
    *("Sort code 12-10-22", "Thank you for your visit", "Approved by the director", "Date:"),
)
_FONTS = (
    "DejaVuSans",
    "DejaVuSerif",
    "DejaVuSansMono",
    "LiberationSerif-Regular",
    "LiberationMono-Bold",
)


def render(path: Path, seed: int) -> list[tuple[list[float], str]]:
    """Write one page, and give the ink's box and the text of each date on it."""
    chance = random.Random(seed)
    size = chance.choice((13, 15, 18, 24))
    font = ImageFont.truetype(f"{chance.choice(_FONTS)}.ttf", size)
    page = Image.new("L", (size * 34, size * 40), 255)
    draw, masks = ImageDraw.Draw(page), []
    lines = [*chance.sample(_DATES, 8), *(("", "", text) for text in chance.sample(_OTHERS, 10))]
    chance.shuffle(lines)
    for row, (before, form, after) in enumerate(lines):
        day = datetime.date(1985, 1, 1) + datetime.timedelta(chance.randrange(15_000))
        date = day.replace(day=min(day.day, 28)).strftime(
            form.format(d=min(day.day, 28), m=day.month)
        )
        x, y = size * chance.uniform(1, 4), size * (2 + 2 * row)
        draw.text((x, y), before + date + after, 0, font)
        if chance.random() < 0.3:
            draw.line((size, y + 1.15 * size, 33 * size, y + 1.15 * size), 0)
        if date:
            mask = Image.new("L", page.size)
            ImageDraw.Draw(mask).text((x + font.getlength(before), y), date, 255, font)
            masks.append((mask, date))
    skew = chance.uniform(-2, 2)
    page = page.rotate(skew, Image.Resampling.BICUBIC, fillcolor=255)
    page = page.filter(ImageFilter.GaussianBlur(chance.uniform(0, size / 22)))
    noisy = np.asarray(page) + np.random.default_rng(seed).normal(0, 12, page.size[::-1])
    jpeg = io.BytesIO()
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(jpeg, "JPEG", quality=45)
    path.write_bytes(jpeg.getvalue())
    return [(list(mask.rotate(skew).getbbox()), date) for mask, date in masks]
