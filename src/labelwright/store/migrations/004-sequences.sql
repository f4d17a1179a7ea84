-- A frame or page is a row of `files`, with the file that holds it and its number there.
ALTER TABLE files ADD COLUMN container TEXT;
ALTER TABLE files ADD COLUMN part INTEGER;
CREATE INDEX files_by_container ON files (container, part) WHERE container IS NOT NULL;
CREATE TABLE containers (
    path TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    modified_ns INTEGER NOT NULL,
    fps REAL,
    pictures INTEGER NOT NULL,
    note TEXT
);
ALTER TABLE folders ADD COLUMN fps REAL;
ALTER TABLE folders ADD COLUMN sequence INTEGER NOT NULL DEFAULT 0;
CREATE TABLE sequences (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    fps REAL,
    source TEXT,
    group_name TEXT
);
CREATE INDEX sequences_by_source ON sequences (source);
CREATE TABLE frames (
    sequence INTEGER NOT NULL REFERENCES sequences,
    frame INTEGER NOT NULL,
    time REAL,
    item TEXT NOT NULL REFERENCES items,
    PRIMARY KEY (sequence, frame)
) WITHOUT ROWID;
CREATE INDEX frames_by_item ON frames (item);
-- Where the project was when it was last opened.
CREATE TABLE home (path TEXT NOT NULL);
-- TIFFs are read again, for their further pages. The first page keeps its item.
UPDATE files SET modified_ns = 0 WHERE path LIKE '%.tif' OR path LIKE '%.tiff';
