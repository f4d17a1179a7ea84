-- Answers on tracks store their id from here on. Earlier ones keep the ids of this run.
CREATE TABLE run_before_track_ids (run INTEGER);
INSERT INTO run_before_track_ids SELECT max(id) FROM runs WHERE purpose = 'label';
