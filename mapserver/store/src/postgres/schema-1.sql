-- A character, or with an empty user_id a record of a service or an instance.
CREATE TABLE fangate_records (
    realm text NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    holder bigint NOT NULL DEFAULT 0,
    epoch bigint NOT NULL DEFAULT 0,
    sequence bigint NOT NULL DEFAULT 0,
    is_free boolean NOT NULL DEFAULT true,
    is_wanted boolean NOT NULL DEFAULT false,
    -- Both are null until the first write.
    place text,
    bytes bytea,
    PRIMARY KEY (realm, user_id, name)
) WITH (fillfactor = 70);

CREATE INDEX fangate_wanted ON fangate_records (holder) WHERE is_wanted AND NOT is_free;

-- The audit. It also tells a process what became of a commit whose answer was lost.
CREATE TABLE fangate_commits (
    realm text NOT NULL,
    id text COLLATE "C" NOT NULL,
    has_happened boolean NOT NULL,
    memo text NOT NULL,
    parties jsonb NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (realm, id)
);

-- A later release adds functions with another number, and leaves these for this one.

CREATE FUNCTION fangate_holds_1(the_realm text, the_holder bigint, write jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM fangate_records
    WHERE (realm, user_id, name) = (the_realm, write->>'user', write->>'name')
        AND (holder, epoch) = (the_holder, (write->'epoch')::bigint);
    RETURN FOUND;
END $$;

CREATE FUNCTION fangate_apply_1(the_realm text, write jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (write->'delete')::boolean THEN
        DELETE FROM fangate_records
        WHERE (realm, user_id, name) = (the_realm, write->>'user', write->>'name')
            AND sequence < (write->'sequence')::bigint;
    ELSE
        UPDATE fangate_records
        SET sequence = (write->'sequence')::bigint,
            is_free = (write->'release')::boolean,
            place = coalesce(write->>'place', place),
            bytes = coalesce(decode(write->>'bytes', 'base64'), bytes)
        WHERE (realm, user_id, name) = (the_realm, write->>'user', write->>'name')
            AND sequence < (write->'sequence')::bigint;
    END IF;
END $$;

CREATE FUNCTION fangate_commit_1(the_realm text, the_holder bigint, item jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    happens boolean;
BEGIN
    SELECT has_happened INTO happens FROM fangate_commits WHERE (realm, id) = (the_realm, item->>'id');
    IF FOUND THEN
        RETURN happens;
    END IF;
    SELECT bool_and(fangate_holds_1(the_realm, the_holder, write)) INTO happens
    FROM jsonb_array_elements(item->'writes') AS write;
    IF happens THEN
        PERFORM fangate_apply_1(the_realm, write) FROM jsonb_array_elements(item->'writes') AS write;
    END IF;
    INSERT INTO fangate_commits (realm, id, has_happened, memo, parties)
    VALUES (the_realm, item->>'id', happens, item->>'memo', (item->>'parties')::jsonb);
    RETURN happens;
END $$;

-- Gives the new epoch, or minus the epoch of whoever keeps the record.
CREATE FUNCTION fangate_claim_1(the_realm text, the_holder bigint, claim jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    INSERT INTO fangate_records AS old (realm, user_id, name, holder, epoch, sequence, is_free)
    VALUES (the_realm, claim->>'user', claim->>'name', the_holder, 1, (claim->'sequence')::bigint, false)
    ON CONFLICT (realm, user_id, name) DO UPDATE
    SET holder = the_holder, epoch = old.epoch + 1, sequence = excluded.sequence,
        is_free = false, is_wanted = false
    WHERE CASE WHEN old.holder = the_holder THEN old.sequence <= excluded.sequence
               ELSE old.is_free OR old.epoch = (claim->>'force')::bigint END
    RETURNING epoch INTO result;
    IF NOT FOUND THEN
        UPDATE fangate_records SET is_wanted = is_wanted OR holder <> the_holder
        WHERE (realm, user_id, name) = (the_realm, claim->>'user', claim->>'name')
        RETURNING -epoch INTO result;
    END IF;
    RETURN result;
END $$;

-- A whole round is one statement, so a client that freezes holds no lock.
CREATE FUNCTION fangate_run_1(
    the_realm text, the_holder bigint, round jsonb,
    OUT written boolean[], OUT committed boolean[], OUT claimed bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    item jsonb;
    is_held boolean;
BEGIN
    -- Every process takes its locks in the same order, so none waits in a circle.
    FOR item IN SELECT jsonb_array_elements(round->'locks') LOOP
        IF (item->'is_claimed')::boolean THEN
            INSERT INTO fangate_records (realm, user_id, name)
            VALUES (the_realm, item->>'user', item->>'name') ON CONFLICT DO NOTHING;
        END IF;
        PERFORM FROM fangate_records
        WHERE (realm, user_id, name) = (the_realm, item->>'user', item->>'name') FOR UPDATE;
    END LOOP;
    written := '{}';
    FOR item IN SELECT jsonb_array_elements(round->'writes') LOOP
        is_held := fangate_holds_1(the_realm, the_holder, item);
        IF is_held THEN
            PERFORM fangate_apply_1(the_realm, item);
        END IF;
        written := array_append(written, is_held);
    END LOOP;
    committed := '{}';
    FOR item IN SELECT jsonb_array_elements(round->'commits') LOOP
        committed := array_append(committed, fangate_commit_1(the_realm, the_holder, item));
    END LOOP;
    claimed := '{}';
    FOR item IN SELECT jsonb_array_elements(round->'claims') LOOP
        claimed := array_append(claimed, fangate_claim_1(the_realm, the_holder, item));
    END LOOP;
END $$;
