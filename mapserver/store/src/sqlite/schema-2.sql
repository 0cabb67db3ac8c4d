-- Nothing here reads or rewrites a row, so the file is locked only for a moment, whatever its size.

-- One row.
CREATE TABLE fangate_store (
    id INTEGER NOT NULL,
    -- The highest `number` in the audit.
    last_commit INTEGER NOT NULL DEFAULT 0,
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
    pruned_to TEXT NOT NULL DEFAULT ''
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

-- The order of commits across processes. It is null in the rows of a process that knows only schema 1.
ALTER TABLE fangate_commits ADD COLUMN number INTEGER;
