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
