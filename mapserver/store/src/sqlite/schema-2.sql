-- Nothing here reads a table through or rewrites a row, so the file is locked only for a moment, whatever its size.

-- One row.
CREATE TABLE fangate_store (
    id INTEGER NOT NULL,
    -- The highest `number` in the audit.
    last_commit INTEGER NOT NULL DEFAULT 0,
    -- Whether the audit had rows before fangate_commit_parties was made.
    had_commits INTEGER NOT NULL DEFAULT FALSE,
    -- In the copy that a map makes of a file that was taken from under it: that file's inode.
    rescued_inode INTEGER
) STRICT;

INSERT INTO fangate_store (id) VALUES ((random() & 0x7fffffffffffffff) | 1);

CREATE TABLE fangate_realms (
    realm TEXT NOT NULL PRIMARY KEY,
    game TEXT,
    -- How long the audit keeps a commit. Null keeps it for ever.
    audit_days INTEGER DEFAULT 400 CHECK (audit_days >= 1),
    -- When the last pass over the audit ended, and the id that the present pass has reached.
    pruned_at TEXT,
    pruned_to TEXT NOT NULL DEFAULT '',
    -- Whether fangate_commit_parties has the realm's commits of schema 1, and the id that this work has reached.
    is_indexed INTEGER NOT NULL DEFAULT FALSE,
    indexed_to TEXT NOT NULL DEFAULT '',
    -- The highest of the unique ids that have been handed out.
    last_id INTEGER NOT NULL DEFAULT 0,
    -- The highest epoch that any record had when it was deleted. New records start above it.
    deleted_epoch INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE fangate_leases (
    realm TEXT NOT NULL,
    holder INTEGER NOT NULL,
    counter INTEGER NOT NULL,
    renewed_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    PRIMARY KEY (realm, holder)
) STRICT, WITHOUT ROWID;

-- The characters that are online. An index on fangate_records would have to read all of it first.
CREATE TABLE fangate_online (
    realm TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    map TEXT,
    PRIMARY KEY (realm, user_id, name)
) STRICT, WITHOUT ROWID;

-- `user_id` and `name` are those of the record in whose mailbox it is.
CREATE TABLE fangate_mail (
    realm TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    -- SQLite gives a new row a higher number than any that is there.
    arrival INTEGER PRIMARY KEY,
    -- These two are the mail's id.
    holder INTEGER NOT NULL,
    number INTEGER NOT NULL,
    sender_user TEXT NOT NULL,
    sender_name TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- Why it has come back, if it has.
    returned TEXT,
    is_set_aside INTEGER NOT NULL DEFAULT FALSE,
    bytes BLOB NOT NULL
) STRICT;

CREATE INDEX fangate_mail_by_mailbox ON fangate_mail (realm, user_id, name, arrival, is_set_aside);
CREATE INDEX fangate_mail_ids ON fangate_mail (holder, number);

-- The mailboxes that are not empty. Triggers keep them in step with fangate_mail.
CREATE TABLE fangate_mailboxes (
    realm TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    -- The process that holds the record, so that it finds its mail without a look at all that it holds.
    holder INTEGER,
    total INTEGER NOT NULL,
    PRIMARY KEY (realm, user_id, name)
) STRICT, WITHOUT ROWID;

CREATE INDEX fangate_held_mailboxes ON fangate_mailboxes (holder) WHERE holder IS NOT NULL;

CREATE TRIGGER fangate_mail_added AFTER INSERT ON fangate_mail BEGIN
    INSERT INTO fangate_mailboxes VALUES (new.realm, new.user_id, new.name, (
        SELECT holder FROM fangate_records
        WHERE (realm, user_id, name) = (new.realm, new.user_id, new.name) AND NOT is_free
    ), 1) ON CONFLICT DO UPDATE SET total = total + 1;
END;

CREATE TRIGGER fangate_mail_removed AFTER DELETE ON fangate_mail BEGIN
    DELETE FROM fangate_mailboxes WHERE (realm, user_id, name) = (old.realm, old.user_id, old.name) AND total = 1;
    UPDATE fangate_mailboxes SET total = total - 1 WHERE (realm, user_id, name) = (old.realm, old.user_id, old.name);
END;

CREATE TABLE fangate_names (
    realm TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    folded TEXT NOT NULL,
    spelling TEXT NOT NULL,
    PRIMARY KEY (realm, user_id, name),
    UNIQUE (folded, kind, realm)
) STRICT, WITHOUT ROWID;

CREATE TABLE fangate_scores (
    realm TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    board TEXT NOT NULL,
    score INTEGER NOT NULL,
    PRIMARY KEY (realm, user_id, name, board)
) STRICT, WITHOUT ROWID;

CREATE INDEX fangate_boards ON fangate_scores (board, realm, score DESC, user_id, name);

-- How many of a board's scores have this `prefix` once they are shifted right by `shift` bits, for
-- every sixth bit. The scores above a given one are those of at most 63 rows for each shift, however
-- many there are. Triggers keep the counts in step with fangate_scores.
CREATE TABLE fangate_score_counts (
    realm TEXT NOT NULL,
    board TEXT NOT NULL,
    shift INTEGER NOT NULL,
    prefix INTEGER NOT NULL,
    total INTEGER NOT NULL,
    PRIMARY KEY (realm, board, shift, prefix)
) STRICT, WITHOUT ROWID;

CREATE VIEW fangate_shifts (bits) AS VALUES (0), (6), (12), (18), (24), (30), (36), (42), (48), (54), (60);

-- A row that is inserted here is not kept. It adds `change` to one count.
CREATE VIEW fangate_count_changes (realm, board, shift, prefix, change) AS
SELECT * FROM fangate_score_counts WHERE FALSE;

CREATE TRIGGER fangate_count_changed INSTEAD OF INSERT ON fangate_count_changes BEGIN
    INSERT INTO fangate_score_counts VALUES (new.realm, new.board, new.shift, new.prefix, new.change)
    ON CONFLICT DO UPDATE SET total = total + new.change;
    DELETE FROM fangate_score_counts
    WHERE new.change < 0 AND (realm, board, shift, prefix, total) = (new.realm, new.board, new.shift, new.prefix, 0);
END;

CREATE TRIGGER fangate_score_added AFTER INSERT ON fangate_scores BEGIN
    INSERT INTO fangate_count_changes SELECT new.realm, new.board, bits, new.score >> bits, 1 FROM fangate_shifts;
END;

CREATE TRIGGER fangate_score_removed AFTER DELETE ON fangate_scores BEGIN
    INSERT INTO fangate_count_changes SELECT old.realm, old.board, bits, old.score >> bits, -1 FROM fangate_shifts;
END;

CREATE TRIGGER fangate_score_changed AFTER UPDATE ON fangate_scores BEGIN
    INSERT INTO fangate_count_changes SELECT old.realm, old.board, bits, old.score >> bits, -1 FROM fangate_shifts
    WHERE (old.realm, old.board, old.score >> bits) <> (new.realm, new.board, new.score >> bits);
    INSERT INTO fangate_count_changes SELECT new.realm, new.board, bits, new.score >> bits, 1 FROM fangate_shifts
    WHERE (old.realm, old.board, old.score >> bits) <> (new.realm, new.board, new.score >> bits);
END;

-- One row for each process that has made an edit or a claim.
CREATE TABLE fangate_bulletins (
    realm TEXT NOT NULL,
    holder INTEGER NOT NULL,
    -- The highest sequence number among its edits, and among its claims.
    last_edit INTEGER NOT NULL DEFAULT 0,
    last_claim INTEGER NOT NULL DEFAULT 0,
    edited_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    -- Both are null until it sets a bulletin.
    sequence INTEGER,
    bytes BLOB,
    PRIMARY KEY (realm, holder)
) STRICT;

-- The order of commits across processes. It is null in the rows of a process that knows only schema 1.
ALTER TABLE fangate_commits ADD COLUMN number INTEGER;

-- Each party of each row of the audit, by which a record's history is found. Triggers keep it in step with
-- fangate_commits, also for a process that knows only schema 1. `number` is 0 where the audit has none.
CREATE TABLE fangate_commit_parties (
    realm TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    at TEXT NOT NULL,
    number INTEGER NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (realm, user_id, name, at, number, id)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER fangate_commit_added AFTER INSERT ON fangate_commits BEGIN
    INSERT OR IGNORE INTO fangate_commit_parties
    SELECT DISTINCT new.realm, value ->> 0, value ->> 1, new.at, coalesce(new.number, 0), new.id FROM json_each(new.parties);
END;

-- The casts give each value its column's type, so that the primary key is used to find the row.
CREATE TRIGGER fangate_commit_removed AFTER DELETE ON fangate_commits BEGIN
    DELETE FROM fangate_commit_parties WHERE (realm, user_id, name, at, number, id) IN (
        SELECT old.realm, CAST(value ->> 0 AS TEXT), CAST(value ->> 1 AS TEXT), CAST(old.at AS TEXT),
            CAST(coalesce(old.number, 0) AS INTEGER), CAST(old.id AS TEXT)
        FROM json_each(old.parties)
    );
END;

CREATE TRIGGER fangate_commit_changed AFTER UPDATE ON fangate_commits BEGIN
    DELETE FROM fangate_commit_parties WHERE (realm, user_id, name, at, number, id) IN (
        SELECT old.realm, CAST(value ->> 0 AS TEXT), CAST(value ->> 1 AS TEXT), CAST(old.at AS TEXT),
            CAST(coalesce(old.number, 0) AS INTEGER), CAST(old.id AS TEXT)
        FROM json_each(old.parties)
    );
    INSERT OR IGNORE INTO fangate_commit_parties
    SELECT DISTINCT new.realm, value ->> 0, value ->> 1, new.at, coalesce(new.number, 0), new.id FROM json_each(new.parties);
END;

UPDATE fangate_store SET had_commits = EXISTS (SELECT 1 FROM fangate_commits);
