"""What the sources behind a page's fields give reason to doubt. Read from the evidence alone."""

from collections.abc import Sequence

import polars as pl

from labelwright.core.evidence import ANSWERED, FAILED, Evidence, SourceInfo

PAGE_REASONS = (
    *("unclear_text", "student_disagrees", "rules_silent", "rule_objects"),
    *("unlocated", "unreadable"),
)


def with_page_findings(
    candidates: pl.DataFrame, evidence: Evidence, sources: Sequence[SourceInfo]
) -> pl.DataFrame:
    """The candidates with a Boolean column for each of PAGE_REASONS."""

    def of(role: str, **settings: object) -> pl.Expr:
        own = (s for s in sources if s.role == role and settings.items() <= s.settings.items())
        return pl.col("source").is_in([source.name for source in own])

    reader = next(source for source in sources if source.role == "reader")
    pivot = next((source.pivot for source in sources if source.role == "student"), 1.0)
    behind = (
        evidence.claims.drop_nulls("about")
        .group_by("item", claim="about")
        .agg(
            unclear_text=(of("reader") & (pl.col("score") < reader.settings["unclear"])).any(),
            rule_objects=of("rule", against=True).any(),
            by_rule=of("rule", against=False, hint=False).any(),
            by_student=(of("student") & (pl.col("score") >= pivot)).any(),
            boxed=(of("rule", against=False, hint=False) | of("student")).any(),
        )
    )
    looked = evidence.looks.filter(of("student"), status=ANSWERED).explode("classes")
    looked = looked.select("item", pl.col("classes").alias("class"), student_looked=True)
    ruled = [source.settings["label"] for source in sources if source.role == "rule"]
    unread = evidence.looks.filter(of("reader"), status=FAILED)["item"].implode()
    return (
        candidates.join(behind, on=["item", "claim"], how="left", maintain_order="left")
        .join(looked, on=["item", "class"], how="left", maintain_order="left")
        .with_columns(
            student_disagrees=pl.col("student_looked") & pl.col("by_rule") & ~pl.col("by_student"),
            rules_silent=pl.col("by_student") & ~pl.col("by_rule") & pl.col("class").is_in(ruled),
            unlocated=~pl.col("boxed").fill_null(False),
        )
        .with_columns(unreadable=pl.col("unlocated") & pl.col("item").is_in(unread))
        .with_columns(pl.col(PAGE_REASONS).fill_null(False))
        .drop("by_rule", "by_student", "student_looked", "boxed")
    )
