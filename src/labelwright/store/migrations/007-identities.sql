-- The highest id in each table of work when a version of the ontology began, as JSON. It tells
-- under which version a class name was stored.
ALTER TABLE ontologies ADD COLUMN began TEXT NOT NULL DEFAULT '{}';
-- Each rename, merge and removal, with the settings before and after it, so that it can be undone.
CREATE TABLE class_changes (
    id INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    -- The version of the ontology that took it back, or 0.
    undone INTEGER NOT NULL DEFAULT 0
);

-- The id of a file's own bytes, where that is not its item's id.
ALTER TABLE files ADD COLUMN content TEXT;
-- Other ids of an image or a whole video: those of its encoded data, and of other files' bytes.
CREATE TABLE aliases (id TEXT NOT NULL, item TEXT NOT NULL, PRIMARY KEY (id, item)) WITHOUT ROWID;
-- The id of the displayed pixels, for images and pages that people have worked on.
CREATE TABLE pixels (item TEXT PRIMARY KEY, id TEXT NOT NULL, width INTEGER, height INTEGER)
    WITHOUT ROWID;
CREATE INDEX pixels_by_id ON pixels (id);
CREATE INDEX pixels_by_size ON pixels (width, height);
-- Items whose file came to show something else, and the id of the last answer before that.
CREATE TABLE replaced (item TEXT PRIMARY KEY, name TEXT NOT NULL, path TEXT, last_answer INTEGER)
    WITHOUT ROWID;
INSERT INTO replaced SELECT id, name, NULL, NULL FROM items
    WHERE id NOT GLOB '000000000000*' AND NOT EXISTS (SELECT 1 FROM row_tables)
    AND NOT EXISTS (SELECT 1 FROM files WHERE item = id);
-- Items that were stored without these ids. Those with labels are read by the next command.
CREATE TABLE unidentified (
    item TEXT PRIMARY KEY,
    width INTEGER,
    height INTEGER,
    urgent INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO unidentified SELECT id, width, height,
    CASE
        WHEN EXISTS (SELECT 1 FROM answers WHERE item = items.id) THEN 2
        ELSE EXISTS (SELECT 1 FROM picks WHERE item = items.id)
            OR EXISTS (SELECT 1 FROM members WHERE item = items.id)
    END
    FROM items WHERE width NOT NULL AND EXISTS (SELECT 1 FROM files WHERE item = id);
CREATE INDEX unidentified_by_size ON unidentified (width, height);
CREATE INDEX unidentified_urgent ON unidentified (urgent) WHERE urgent > 0;

-- Answers on tracks store their id from here on. Earlier ones keep the ids of this run.
CREATE TABLE run_before_track_ids (run INTEGER);
INSERT INTO run_before_track_ids SELECT max(id) FROM runs WHERE purpose = 'label';

-- Which key each row has, after each change to the rows. The last is in force.
CREATE TABLE row_states (id INTEGER PRIMARY KEY, folder TEXT NOT NULL, record TEXT NOT NULL);
-- Queued rows that the project does not hold at present.
CREATE TABLE row_picks_aside (
    queue INTEGER NOT NULL REFERENCES queues,
    item TEXT NOT NULL,
    how TEXT NOT NULL,
    probability REAL NOT NULL,
    focus TEXT
);
