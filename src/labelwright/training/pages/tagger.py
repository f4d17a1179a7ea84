"""Name the fields in what OCR read, a character at a time.

A date differs from a phone number only in what it says, and a network that sees pixels does not
learn to read in minutes. This one is given the text, its captions and its place.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from labelwright.core.arrays import Floats
from labelwright.core.batching import batched
from labelwright.methods.pages.page import Page, Span
from labelwright.training.losses import partial_loss
from labelwright.training.pages.lines import Line, LineExample, lines_of

LINES_A_STEP = 32
_CHANNELS = 48
# ASCII has a code for each character, and all other scripts share as many. 0 is padding.
_CODES, _KINDS = 256, 5
# The captions are summed up after the first of these, and the rest see that everywhere.
_EARLY_DILATIONS, _LATE_DILATIONS = (1, 2, 4), (8, 2, 1)
_LEAST_CHANCE = 0.3
_TOKEN = re.compile(r"\d+|[^\W\d]+|.")


class Tagger(nn.Module):
    """A network that gives each character of a line a score for each field."""

    columns: Tensor
    """(K,) the places of its classes among the student's."""

    def __init__(self, columns: Sequence[int]) -> None:
        """The layers, waiting for `initialise` or for saved weights."""
        super().__init__()
        with torch.device("meta"):
            self.codes, self.kinds = (nn.Embedding(n, _CHANNELS) for n in (_CODES, _KINDS))
            self.early = nn.ModuleList(map(_conv, _EARLY_DILATIONS))
            self.context = nn.Linear(_CHANNELS + 3, _CHANNELS)
            self.late = nn.ModuleList(map(_conv, _LATE_DILATIONS))
            self.output = nn.Linear(_CHANNELS, len(columns))
        self.register_buffer("columns", torch.tensor(columns))

    def initialise(self, generator: torch.Generator) -> "Tagger":
        """Draw random weights."""
        columns = self.columns
        self.to_empty(device="cpu").columns = columns
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_parameters()
            elif isinstance(layer, nn.Conv2d | nn.Linear | nn.Embedding):
                spread = 0.5 if isinstance(layer, nn.Embedding) else 0.05
                nn.init.normal_(layer.weight, std=spread, generator=generator)
        nn.init.zeros_(self.context.bias)
        nn.init.constant_(self.output.bias, -2)
        return self

    def forward(self, lines: Sequence[Line]) -> list[Tensor]:
        """For each line, logits (characters, K)."""
        device = self.columns.device
        rows = [torch.tensor([_code(c) for c in one.captions + one.text]) for one in lines]
        codes, kinds = pad_sequence(rows, batch_first=True).to(device).unbind(2)
        starts = torch.tensor([len(line.captions) for line in lines], device=device)
        is_caption = torch.arange(codes.shape[1], device=device) < starts[:, None]
        # Padding stays zero, so that a line is tagged alike in any batch.
        is_text = (codes > 0)[:, None, None]
        state = (self.codes(codes) + self.kinds(kinds)).transpose(1, 2)[:, :, None] * is_text
        for layer in self.early:
            state = state + layer(state) * is_text
        captions = (state[:, :, 0] * is_caption[:, None]).amax(2)
        places = state.new_tensor([line.place for line in lines])
        state = state + self.context(torch.cat([captions, places], 1))[:, :, None, None] * is_text
        for layer in self.late:
            state = state + layer(state) * is_text
        logits = self.output(state[:, :, 0].transpose(1, 2))
        return [
            own[len(line.captions) : len(row)]
            for own, line, row in zip(logits, lines, rows, strict=True)
        ]

    def loss(self, examples: Sequence[LineExample]) -> Tensor:
        """The loss on these lines, from the characters whose label is known."""
        logits = torch.cat(self([example.line for example in examples]))[None]
        inside, outside = (
            torch.from_numpy(np.concatenate(flags))[None].to(logits.device)
            for flags in zip(*((one.inside, one.outside) for one in examples), strict=True)
        )
        losses = F.binary_cross_entropy_with_logits(logits, inside.float(), reduction="none")
        return partial_loss(losses, inside, outside, equal="objects")

    @torch.no_grad()
    def find(self, page: Page) -> list[tuple[Span, int, float]]:
        """Each field, with its class's place among the student's and its score."""
        found = []
        for lines in batched(lines_of(page), LINES_A_STEP):
            for line, logits in zip(lines, self(lines), strict=True):
                chances = logits.sigmoid().cpu().numpy().T
                for column, own in zip(self.columns.tolist(), chances, strict=True):
                    for start, end in _runs(line.text, own):
                        span = page.span(line.start + start, line.start + end)
                        if any(map(str.isalnum, span.text)):
                            found.append((span, column, float(own[start:end].mean())))
        return found


def _runs(text: str, chances: Floats) -> Iterator[tuple[int, int]]:
    """Of likely characters. A field never ends within a number or a word."""
    if chances.max() >= _LEAST_CHANCE:
        tokens = (slice(*token.span()) for token in _TOKEN.finditer(text))
        flags = ("01"[int(chances[t].mean() >= _LEAST_CHANCE)] * len(text[t]) for t in tokens)
        yield from (run.span() for run in re.finditer("1+", "".join(flags)))


@cache
def _code(character: str) -> tuple[int, int]:
    code, half = ord(character.lower()[0]), _CODES // 2
    kind = 1 + character.isupper() if character.isalpha() else 3 + character.isdigit()
    return code if 0 < code < half else half + code % half, kind


def _conv(dilation: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(_CHANNELS, _CHANNELS, (1, 3), 1, (0, dilation), dilation, bias=False),
        nn.BatchNorm2d(_CHANNELS),
        nn.ReLU(),
    )
