"""Tell the sources of a wide table of votes from the remarks and true labels beside them."""

from collections import Counter
from collections.abc import Collection

from labelwright.classification.spellings import MAYBE_SILENT, SILENT
from labelwright.core.class_names import label_key
from labelwright.core.ontology import name_key
from labelwright.formats.tables.reading import Table
from labelwright.formats.tables.writing import unguarded

_TRUTH_NAMES = (
    *("label", "gold", "gold label", "truth", "ground truth", "true label", "true class"),
    "y true",
)
_REMARK_NAMES = ("note", "remark", "comment", "reason", "explanation")


def may_be_truth(column: str) -> bool:
    return name_key(column) in _TRUTH_NAMES


def remark_columns(table: Table, columns: list[str], known: Collection[str]) -> list[str]:
    """Those that mostly hold values which are not `known` label keys, nor in another column.

    A rule may be alone in giving its one class, so one such value is not enough, unless the
    column's name says so too. Where every column is like that, nothing tells them apart.
    """
    held = {column: _label_counts(table, column) for column in columns}
    named = {c for c in columns if name_key(c).removesuffix("s") in _REMARK_NAMES}
    holders = Counter(key for column in set(columns) - named for key in held[column])
    remarks = []
    for column, counts in held.items():
        own = [key for key in counts if key not in known and holders[key] == (column not in named)]
        mostly = 2 * sum(counts[key] for key in own) > counts.total()
        if mostly and (len(own) > 1 or column in named):
            remarks.append(column)
    return remarks if len(remarks) < len(columns) else [c for c in remarks if c in named]


def _label_counts(table: Table, column: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for label, count in unguarded(table.text(column)).alias("").drop_nulls().value_counts().rows():
        if (key := label_key(label)) not in SILENT and key not in MAYBE_SILENT:
            counts[key] += count
    return counts
