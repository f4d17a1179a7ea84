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
