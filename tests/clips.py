"""Small videos whose frames show their own number, and small PDFs."""

from fractions import Fraction

import av
import numpy as np

WIDTH, HEIGHT, BITS = 96, 64, 8


def numbered(number):
    """The number in binary as stripes, above a red left and a blue right corner."""
    pixels = np.full((HEIGHT, WIDTH, 3), 128, np.uint8)
    bits = (number >> np.arange(BITS)) & 1
    pixels[: HEIGHT // 2] = np.repeat(bits * 255, WIDTH // BITS)[None, :, None]
    pixels[-16:, :16], pixels[-16:, -16:] = (220, 30, 30), (30, 30, 220)
    return pixels


def number_on(picture):
    step = WIDTH // BITS
    stripes = np.asarray(picture)[HEIGHT // 4, step // 2 :: step, 1] > 128
    return int((stripes << np.arange(BITS)).sum())


def write_video(path, frames=30, codec="libx264", *, times=None, turn=0, mirror=False, **options):
    """`frames` is a count or arrays; `times` are milliseconds, else it has 25 a second."""
    frames = [numbered(n + 1) for n in range(frames)] if isinstance(frames, int) else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    muxing = {"movflags": "faststart"} if options.pop("index_first", False) else {}
    with av.open(str(path), "w", container_options=muxing) as container:
        stream = container.add_stream(codec, 25, {"g": "10", "threads": "1", **options})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if turn or mirror:
            stream.set_display_rotation(turn, hflip=mirror)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = times[index] if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_pdf(path, pages, page_keys="", trailer=""):
    """Each page is 288 x 144 points, and a list of (x, y, text) from its lower left."""
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>"]
    objects.append(f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>")
    for lines in pages:
        content = " ".join(f"BT /F 18 Tf {x} {y} Td ({text}) Tj ET" for x, y, text in lines)
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 288 144] {page_keys} "
            f"/Resources {font} /Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
    text, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010d} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    ending = f"trailer << /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{len(text)}\n%%EOF"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}xref\n0 {size}\n{table}{ending}")
    return path
