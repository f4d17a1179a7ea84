"""Class phrases, for detectors whose passes over an image depend on the text."""

from collections.abc import Sequence

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.ontology import ObjectClass
from labelwright.sources.checkpoint import Checkpoint


class Phrases:
    """The phrases of a list of classes.

    Each phrase once and sorted, so that renaming or reordering classes changes no pass.
    """

    def __init__(self, classes: Sequence[ObjectClass]) -> None:
        self.by_class = {c.name: [phrase.lower() for phrase in c.phrases] for c in classes}
        self.texts = sorted({text for texts in self.by_class.values() for text in texts})
        columns = {text: column for column, text in enumerate(self.texts)}
        self._columns = [[columns[text] for text in texts] for texts in self.by_class.values()]

    def class_scores(self, scores: Floats, passes: Sequence[int]) -> Floats:
        """Each class's best phrase. (boxes a pass, phrases) -> (boxes of all passes, classes).

        `passes` gives the pass that each phrase was in. It scores 0 on the others' boxes.
        """
        best = np.zeros((max(passes) + 1, len(scores), len(self._columns)), np.float32)
        for index, columns in enumerate(self._columns):
            for column in columns:
                so_far = best[passes[column], :, index]
                np.maximum(so_far, scores[:, column], out=so_far)
        return best.reshape(-1, len(self._columns))


def tokenize(checkpoint: Checkpoint, texts: Sequence[str], most: int) -> list[list[int]]:
    """Each text's token ids, with the start and end tokens. None has more than `most`."""
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_buffer((checkpoint.folder / "tokenizer.json").read_bytes())
    except (OSError, ValueError) as error:
        raise LabelwrightError(
            f"Model {checkpoint.name} has no usable tokenizer.json ({one_line(error)}). "
            "Save its processor beside it with `save_pretrained`."
        ) from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    encodings = [tokenizer.encode(text) for text in texts]
    for text, encoding in zip(texts, encodings, strict=True):
        if len(encoding.ids) > most:
            raise LabelwrightError(
                f"The prompt {text!r} is {len(encoding.ids)} tokens long, and {checkpoint.name} "
                f"reads at most {most}. Give the class shorter `prompts`."
            )
        # The model would find nothing, and that would pass for the class being absent.
        if set(encoding.tokens[1:-1]) <= {"[UNK]", "."}:
            raise LabelwrightError(
                f"{checkpoint.name} can read no word of the prompt {text!r}. "
                "Give the class `prompts` in English."
            )
    return [encoding.ids for encoding in encodings]
