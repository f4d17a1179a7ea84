-- What people did to many items at once. An undo is one more row, which names the request.
CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    request TEXT NOT NULL UNIQUE,
    reviewer TEXT NOT NULL,
    kind TEXT NOT NULL,
    value TEXT,
    items INTEGER NOT NULL DEFAULT 0,
    boxes INTEGER NOT NULL DEFAULT 0,
    tracks INTEGER NOT NULL DEFAULT 0,
    queue INTEGER REFERENCES queues,
    undoes TEXT UNIQUE,
    created TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
-- The items that an action excluded, included or moved to a split.
CREATE TABLE action_items (
    item TEXT NOT NULL,
    action INTEGER NOT NULL REFERENCES actions,
    PRIMARY KEY (item, action)
) WITHOUT ROWID;
CREATE TRIGGER actions_stay BEFORE DELETE ON actions
    BEGIN SELECT RAISE(ABORT, 'actions are append-only'); END;
CREATE TRIGGER actions_never_change BEFORE UPDATE ON actions
    BEGIN SELECT RAISE(ABORT, 'actions are append-only'); END;
CREATE TRIGGER actions_follow_found_images AFTER UPDATE OF item ON members
    WHEN OLD.item GLOB '000000000000*' AND OLD.item != NEW.item
    BEGIN UPDATE OR IGNORE action_items SET item = NEW.item WHERE item = OLD.item; END;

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
