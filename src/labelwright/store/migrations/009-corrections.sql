-- Each reviewer under the first spelling of their name. `reviewer_key` is in store/reviewers.py.
CREATE TABLE reviewers (key TEXT PRIMARY KEY, name TEXT NOT NULL) WITHOUT ROWID;
INSERT OR IGNORE INTO reviewers
    SELECT reviewer_key(reviewer), reviewer FROM answers GROUP BY reviewer ORDER BY min(id);
DROP TRIGGER answers_never_change;
UPDATE answers SET reviewer = (SELECT name FROM reviewers WHERE key = reviewer_key(reviewer))
    WHERE reviewer NOT IN (SELECT name FROM reviewers);
CREATE TRIGGER answers_never_change
    BEFORE UPDATE OF id, request, part, reviewer, origin, kind, queue, seconds, body, undoes, created
    ON answers BEGIN SELECT RAISE(ABORT, 'answers are append-only'); END;
CREATE INDEX answers_held ON answers (reviewer) WHERE kind = 'held';
CREATE TABLE drafts (
    reviewer TEXT NOT NULL,
    key TEXT NOT NULL,
    view TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (reviewer, key)
);
