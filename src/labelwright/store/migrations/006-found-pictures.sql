-- Labels that were added without their picture get another item when it is found. What people
-- were asked and said of it follows, and a run made before then can tell that it is out of date.
ALTER TABLE datasets ADD COLUMN rematched INTEGER NOT NULL DEFAULT 0;
DROP TRIGGER answers_never_change;
CREATE TRIGGER answers_never_change
    BEFORE UPDATE OF id, request, part, reviewer, origin, kind, queue, seconds, body, undoes, created
    ON answers BEGIN SELECT RAISE(ABORT, 'answers are append-only'); END;
CREATE TRIGGER answers_keep_their_picture BEFORE UPDATE OF item ON answers
    WHEN coalesce(OLD.item, '') NOT GLOB '000000000000*'
    BEGIN SELECT RAISE(ABORT, 'answers are append-only'); END;
CREATE TRIGGER review_follows_found_pictures AFTER UPDATE OF item ON members
    WHEN OLD.item GLOB '000000000000*' AND OLD.item != NEW.item
    BEGIN
        UPDATE datasets SET rematched = rematched + 1 WHERE id = NEW.dataset;
        UPDATE OR IGNORE picks SET item = NEW.item WHERE item = OLD.item;
        UPDATE answers SET item = NEW.item WHERE item = OLD.item;
    END;
