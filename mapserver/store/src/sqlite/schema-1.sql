-- A character, or with an empty user_id a record of a service or an instance.
CREATE TABLE fangate_records (
    realm TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    holder INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    is_free INTEGER NOT NULL DEFAULT FALSE,
    is_wanted INTEGER NOT NULL DEFAULT FALSE,
    -- Both are null until the first write.
    place TEXT,
    bytes BLOB,
    PRIMARY KEY (realm, user_id, name)
) STRICT;

CREATE INDEX fangate_wanted ON fangate_records (holder) WHERE is_wanted AND NOT is_free;

-- The audit. It also tells a process what became of a commit whose answer was lost.
CREATE TABLE fangate_commits (
    realm TEXT NOT NULL,
    id TEXT NOT NULL,
    has_happened INTEGER NOT NULL,
    memo TEXT NOT NULL,
    parties TEXT NOT NULL,
    at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    PRIMARY KEY (realm, id)
) STRICT, WITHOUT ROWID;
