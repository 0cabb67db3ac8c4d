-- No part of this migration reads a table through or rewrites a row, and only its last statements lock a table
-- that maps are using.

-- One row.
CREATE TABLE fangate_store (
    id bigint PRIMARY KEY,
    -- Whether the audit had rows before fangate_commit_parties was made.
    had_commits boolean NOT NULL DEFAULT false
);

INSERT INTO fangate_store VALUES (1 + (random() * 2 ^ 62)::bigint);

CREATE TABLE fangate_realms (
    realm text PRIMARY KEY,
    game text,
    -- How long the audit keeps a commit. Null keeps it for ever.
    audit_days integer DEFAULT 400 CHECK (audit_days >= 1),
    -- When the last pass over the audit ended, and the id that the present pass has reached.
    pruned_at timestamptz,
    pruned_to text COLLATE "C" NOT NULL DEFAULT '',
    -- Whether fangate_commit_parties has the realm's commits of schema 1, and the id that this work has reached.
    is_indexed boolean NOT NULL DEFAULT false,
    indexed_to text COLLATE "C" NOT NULL DEFAULT '',
    -- The highest of the unique ids that have been handed out.
    last_id bigint NOT NULL DEFAULT 0,
    -- The highest epoch that any record had when it was deleted. New records start above it.
    deleted_epoch bigint NOT NULL DEFAULT 0
);

CREATE TABLE fangate_leases (
    realm text NOT NULL,
    holder bigint NOT NULL,
    counter bigint NOT NULL,
    renewed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (realm, holder)
) WITH (fillfactor = 30);

-- The characters that are online. An index on fangate_records would block writes while it was built.
CREATE TABLE fangate_online (
    realm text NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    map text,
    PRIMARY KEY (realm, user_id, name)
) WITH (fillfactor = 70);

CREATE SEQUENCE fangate_commit_numbers;

-- Each function sets what it needs for its own transaction, so nothing reaches a pooler's other clients.
-- Sequential scans are off because a plan may be made while its table is still small.

-- Makes the transaction wait for the disk. A stricter setting of the server stays.
CREATE FUNCTION fangate_be_durable_2() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- Waits for the one lock that guards a realm's mail, names, scores and ids, and keeps it until the commit.
-- A round locks all its records first, and no record afterwards, so none waits in a circle. Whichever of
-- two rounds gets this lock second sees all that the first has done. So a letter cannot slip past the
-- claim, the logout or the deletion of its recipient, and the hot counts of a board need no order.
CREATE FUNCTION fangate_lock_realm_2(the_realm text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- The first number is "fang" in ASCII.
    PERFORM pg_advisory_xact_lock(1717661287, hashtext(the_realm));
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        -- This transaction still sees its first snapshot. A write makes it start again if that is stale.
        INSERT INTO fangate_realms AS known (realm) VALUES (the_realm)
        ON CONFLICT (realm) DO UPDATE SET last_id = known.last_id;
    END IF;
END $$;

-- Gives the sequence number that the record had, or null unless it has this holder and epoch.
CREATE FUNCTION fangate_write_2(
    the_realm text, the_holder bigint, the_user text, the_name text, the_epoch bigint,
    the_sequence bigint, releases boolean, deletes boolean, is_online boolean,
    the_place text, the_bytes bytea
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before bigint;
    row_place tid;
    the_map text;
    listed_map text;
BEGIN
    SELECT sequence, ctid INTO before, row_place FROM fangate_records
    WHERE (realm, user_id, name, holder, epoch) = (the_realm, the_user, the_name, the_holder, the_epoch);
    IF NOT FOUND OR before >= the_sequence THEN
        RETURN before;
    ELSIF deletes THEN
        DELETE FROM fangate_records WHERE ctid = row_place;
        PERFORM fangate_lock_realm_2(the_realm);
        INSERT INTO fangate_realms AS known (realm, deleted_epoch) VALUES (the_realm, the_epoch)
        ON CONFLICT (realm) DO UPDATE SET deleted_epoch = the_epoch WHERE known.deleted_epoch < the_epoch;
        DELETE FROM fangate_names WHERE (realm, user_id, name) = (the_realm, the_user, the_name);
        DELETE FROM fangate_scores WHERE (realm, user_id, name) = (the_realm, the_user, the_name);
    ELSE
        UPDATE fangate_records
        SET sequence = the_sequence, is_free = releases,
            place = coalesce(the_place, place), bytes = coalesce(the_bytes, bytes)
        WHERE ctid = row_place RETURNING split_part(place, '/', 1) INTO the_map;
    END IF;

    IF the_user = '' THEN
        RETURN before;
    ELSIF deletes OR NOT is_online THEN
        DELETE FROM fangate_online WHERE (realm, user_id, name) = (the_realm, the_user, the_name);
        RETURN before;
    END IF;
    SELECT map INTO listed_map FROM fangate_online
    WHERE (realm, user_id, name) = (the_realm, the_user, the_name);
    IF NOT FOUND AND is_online THEN
        INSERT INTO fangate_online VALUES (the_realm, the_user, the_name, the_map);
    ELSIF FOUND AND listed_map IS DISTINCT FROM the_map THEN
        UPDATE fangate_online SET map = the_map
        WHERE (realm, user_id, name) = (the_realm, the_user, the_name);
    END IF;
    RETURN before;
END $$;

-- Gives the new epoch, minus that if the claim was forced, or the holder and its sequence number.
CREATE FUNCTION fangate_claim_2(
    the_realm text, the_holder bigint, the_user text, the_name text, the_sequence bigint,
    asks boolean, expired_holders bigint[], expired_counters bigint[]
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before record;
    is_forced boolean := false;
    first_epoch bigint;
BEGIN
    SELECT holder, epoch, sequence, is_free, is_wanted INTO before FROM fangate_records
    WHERE (realm, user_id, name) = (the_realm, the_user, the_name);
    -- A row of epoch 0 is only this round's lock on a record that does not exist.
    IF NOT FOUND OR before.epoch = 0 THEN
        SELECT 1 + coalesce(max(deleted_epoch), 0) INTO first_epoch FROM fangate_realms WHERE realm = the_realm;
        INSERT INTO fangate_records (realm, user_id, name, holder, epoch, sequence, is_free)
        VALUES (the_realm, the_user, the_name, the_holder, first_epoch, the_sequence, false)
        ON CONFLICT (realm, user_id, name)
        DO UPDATE SET holder = the_holder, epoch = first_epoch, sequence = the_sequence, is_free = false;
        RETURN first_epoch;
    ELSIF before.holder = the_holder THEN
        IF before.sequence > the_sequence THEN
            RETURN before.holder || ' ' || before.sequence;
        END IF;
    ELSIF NOT before.is_free THEN
        IF before.holder = ANY (expired_holders) THEN
            -- This takes no lock on the lease, so that a renewal never waits for a round.
            PERFORM FROM unnest(expired_holders, expired_counters) AS seen (holder, counter)
            WHERE seen.holder = before.holder AND seen.counter IS NOT DISTINCT FROM (
                SELECT lease.counter FROM fangate_leases AS lease
                WHERE (lease.realm, lease.holder) = (the_realm, before.holder)
            );
            is_forced := FOUND;
        END IF;
        IF NOT is_forced THEN
            IF asks AND NOT before.is_wanted THEN
                UPDATE fangate_records SET is_wanted = true
                WHERE (realm, user_id, name) = (the_realm, the_user, the_name);
            END IF;
            RETURN before.holder || ' ' || before.sequence;
        END IF;
    END IF;
    UPDATE fangate_records
    SET holder = the_holder, epoch = before.epoch + 1, sequence = the_sequence,
        is_free = false, is_wanted = false
    WHERE (realm, user_id, name) = (the_realm, the_user, the_name);
    RETURN CASE WHEN is_forced THEN -(before.epoch + 1) ELSE before.epoch + 1 END;
END $$;

-- Gives the answer to each claim, and hands the mailboxes of the granted records to their new holder.
CREATE FUNCTION fangate_claim_all_2(
    the_realm text, the_holder bigint, users text[], names text[], sequences bigint[], asks boolean[],
    expired_holders bigint[], expired_counters bigint[]
) RETURNS text[] LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET lock_timeout = '4s'
AS $$
DECLARE
    item record;
    claimed text[] := '{}';
    has_realm_lock boolean := false;
    highest bigint := (SELECT last_claim FROM fangate_bulletins WHERE (realm, holder) = (the_realm, the_holder));
BEGIN
    FOR item IN SELECT * FROM unnest(users, names, sequences, asks) AS list (user_id, name, sequence, asks) LOOP
        highest := greatest(highest, item.sequence);
        claimed := array_append(claimed, fangate_claim_2(
            the_realm, the_holder, item.user_id, item.name, item.sequence, item.asks AND item.sequence = highest,
            expired_holders, expired_counters
        ));
    END LOOP;
    FOR item IN SELECT * FROM unnest(users, names, claimed) AS list (user_id, name, answer) WHERE answer NOT LIKE '% %' LOOP
        IF NOT has_realm_lock THEN
            PERFORM fangate_lock_realm_2(the_realm);
            has_realm_lock := true;
        END IF;
        IF fangate_route_2(the_realm, item.user_id, item.name) THEN
            UPDATE fangate_mail SET is_set_aside = false
            WHERE (realm, user_id, name) = (the_realm, item.user_id, item.name) AND is_set_aside;
        END IF;
    END LOOP;
    -- This row is locked last, as an edit locks it after the realm, so that no two rounds wait in a circle.
    INSERT INTO fangate_bulletins AS kept (realm, holder, last_claim) VALUES (the_realm, the_holder, coalesce(highest, 0))
    ON CONFLICT (realm, holder) DO UPDATE SET last_claim = excluded.last_claim, edited_at = now()
    WHERE kept.last_claim < excluded.last_claim;
    RETURN claimed;
END $$;

-- The first step of a round's changes: it locks each record that the round names, and runs the writes and
-- the commits. All steps are one statement, so a client that freezes holds no lock.
--
-- Arrays whose names start alike are the columns of one list. `write_commits` says which commit each write
-- belongs to, counted from 1, or 0. The commits' writes come last, in the order of the commits.
-- `sequences_before` has each written record's sequence number before that write, or the highest number
-- there is if the write was not let through. The `moved` records may have gained or lost their holder.
CREATE FUNCTION fangate_change_2(
    the_realm text, the_holder bigint,
    lock_users text[], lock_names text[], lock_creates boolean[], lock_writes boolean[], lock_releases boolean[],
    write_users text[], write_names text[], write_epochs bigint[], write_sequences bigint[],
    write_releases boolean[], write_deletes boolean[], write_onlines boolean[],
    write_places text[], write_bytes bytea[], write_commits bigint[],
    commit_ids text[], commit_memos text[], commit_parties text[],
    OUT written boolean[], OUT committed boolean[],
    OUT sequences_before bigint[], OUT moved_users text[], OUT moved_names text[]
) LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET lock_timeout = '4s' SET work_mem = '32MB'
AS $$
DECLARE
    item record;
    locking bigint;
    was_free boolean;
    before bigint;
    happens boolean;
    applies boolean[] := '{}';
BEGIN
    PERFORM fangate_be_durable_2();
    -- The locks are kept until the answer has been sent, so a client that takes none of it is dropped.
    PERFORM set_config('tcp_user_timeout', '10000', true);
    LOCK TABLE fangate_records IN ROW EXCLUSIVE MODE;
    written := '{}';
    committed := '{}';
    sequences_before := array_fill(9223372036854775807, ARRAY[cardinality(write_users)]);
    moved_users := '{}';
    moved_names := '{}';
    -- The block spans the writes too: a row that is locked in it and written outside would need a multixact.
    BEGIN
        -- Every process takes its locks in the same order, so none waits in a circle.
        FOR item IN
            SELECT * FROM unnest(lock_users, lock_names, lock_creates, lock_writes, lock_releases)
                WITH ORDINALITY AS list (user_id, name, creates, writes, releases, number)
        LOOP
            locking := item.number;
            LOOP
                SELECT is_free INTO was_free FROM fangate_records
                WHERE (realm, user_id, name) = (the_realm, item.user_id, item.name) FOR UPDATE;
                EXIT WHEN FOUND OR NOT item.creates;
                INSERT INTO fangate_records (realm, user_id, name)
                VALUES (the_realm, item.user_id, item.name) ON CONFLICT DO NOTHING;
                EXIT WHEN FOUND;
            END LOOP;
            IF item.releases OR item.writes AND was_free THEN
                moved_users := array_append(moved_users, item.user_id);
                moved_names := array_append(moved_names, item.name);
            END IF;
        END LOOP;
        locking := NULL;

        FOR item IN
            SELECT * FROM unnest(
                write_users, write_names, write_epochs, write_sequences, write_releases,
                write_deletes, write_onlines, write_places, write_bytes, write_commits
            ) WITH ORDINALITY
                AS list (user_id, name, epoch, sequence, releases, deletes, is_online, place, bytes, part_of, number)
            WHERE part_of = 0
        LOOP
            before := fangate_write_2(
                the_realm, the_holder, item.user_id, item.name, item.epoch, item.sequence,
                item.releases, item.deletes, item.is_online, item.place, item.bytes
            );
            written := array_append(written, before IS NOT NULL);
            sequences_before[item.number] := coalesce(before, sequences_before[item.number]);
        END LOOP;

        IF cardinality(commit_ids) > 0 THEN
            applies := array_fill(true, ARRAY[cardinality(commit_ids)]);
            FOR item IN
                SELECT * FROM unnest(write_users, write_names, write_epochs, write_commits)
                    AS list (user_id, name, epoch, part_of)
                WHERE part_of > 0
            LOOP
                PERFORM FROM fangate_records
                WHERE (realm, user_id, name, holder, epoch)
                    = (the_realm, item.user_id, item.name, the_holder, item.epoch);
                IF NOT FOUND THEN
                    applies[item.part_of] := false;
                END IF;
            END LOOP;
            FOR item IN
                SELECT * FROM unnest(commit_ids, commit_memos, commit_parties)
                    WITH ORDINALITY AS list (id, memo, parties, number)
            LOOP
                happens := applies[item.number];
                INSERT INTO fangate_commits (realm, id, has_happened, memo, parties, number)
                VALUES (the_realm, item.id, happens, item.memo, item.parties::jsonb, nextval('fangate_commit_numbers'))
                ON CONFLICT DO NOTHING;
                IF NOT FOUND THEN
                    -- An earlier attempt has decided.
                    applies[item.number] := false;
                    SELECT has_happened INTO STRICT happens FROM fangate_commits
                    WHERE (realm, id) = (the_realm, item.id);
                END IF;
                committed := array_append(committed, happens);
            END LOOP;
            FOR item IN
                SELECT * FROM unnest(
                    write_users, write_names, write_epochs, write_sequences, write_releases,
                    write_deletes, write_onlines, write_places, write_bytes, write_commits
                ) WITH ORDINALITY
                    AS list (user_id, name, epoch, sequence, releases, deletes, is_online, place, bytes, part_of, number)
                WHERE applies[part_of]
            LOOP
                sequences_before[item.number] := fangate_write_2(
                    the_realm, the_holder, item.user_id, item.name, item.epoch, item.sequence,
                    item.releases, item.deletes, item.is_online, item.place, item.bytes
                );
            END LOOP;
        END IF;
    EXCEPTION WHEN lock_not_available THEN
        IF locking IS NULL THEN
            RAISE;
        END IF;
        RAISE 'a record is locked' USING ERRCODE = 'FG001', DETAIL = locking;
    END;
END $$;

-- Records that a commit has not happened, unless an earlier attempt has decided. Gives the outcome.
CREATE FUNCTION fangate_refuse_2(the_realm text, the_id text, the_memo text, the_parties text)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '4s' AS $$
BEGIN
    PERFORM fangate_be_durable_2();
    INSERT INTO fangate_commits (realm, id, has_happened, memo, parties, number)
    VALUES (the_realm, the_id, false, the_memo, the_parties::jsonb, nextval('fangate_commit_numbers'))
    ON CONFLICT DO NOTHING;
    RETURN (SELECT has_happened FROM fangate_commits WHERE (realm, id) = (the_realm, the_id));
END $$;

CREATE FUNCTION fangate_wanted_2(the_realm text, the_holder bigint)
RETURNS TABLE (user_id text, name text, epoch bigint)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
    -- OFFSET keeps the condition on the realm from tempting the planner to scan the primary key.
    RETURN QUERY SELECT wanted.user_id, wanted.name, wanted.epoch FROM (
        SELECT kept.realm, kept.user_id, kept.name, kept.epoch FROM fangate_records AS kept
        WHERE kept.holder = the_holder AND kept.is_wanted AND NOT kept.is_free OFFSET 0
    ) AS wanted WHERE wanted.realm = the_realm;
END $$;

-- `kind` names the filter, and `argument` is its user, map or prefix. The search starts at the given
-- key, which it leaves out if `skips_first`.
CREATE FUNCTION fangate_search_2(
    the_realm text, asker bigint, kind text, argument text,
    first_user text, first_name text, skips_first boolean, most bigint
) RETURNS TABLE (user_id text, name text, epoch bigint, holder bigint, place text)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    examined bigint := 0;
BEGIN
    IF kind = 'online_on' THEN
        RETURN QUERY SELECT online.user_id, online.name, kept.epoch, kept.holder, kept.place
        FROM fangate_online AS online CROSS JOIN LATERAL (
            SELECT one.epoch, CASE WHEN NOT one.is_free THEN one.holder END AS holder, one.place
            FROM fangate_records AS one
            WHERE (one.realm, one.user_id, one.name) = (online.realm, online.user_id, online.name) OFFSET 0
        ) AS kept
        WHERE online.realm = the_realm AND (online.user_id, online.name) >= (first_user, first_name)
            AND NOT (skips_first AND (online.user_id, online.name) = (first_user, first_name))
            AND online.map = argument AND split_part(kept.place, '/', 1) = argument
            AND kept.holder IS DISTINCT FROM asker
        ORDER BY online.user_id, online.name LIMIT most;
        RETURN;
    END IF;
    FOR user_id, name, epoch, holder, place IN
        SELECT kept.user_id, kept.name, kept.epoch, CASE WHEN NOT kept.is_free THEN kept.holder END, kept.place
        FROM fangate_records AS kept
        WHERE kept.realm = the_realm AND (kept.user_id, kept.name) >= (first_user, first_name)
        ORDER BY kept.user_id, kept.name
    LOOP
        EXIT WHEN most = 0
            OR kind = 'user' AND (user_id <> argument OR user_id = '')
            OR kind = 'shared' AND (user_id <> '' OR left(name, length(argument)) <> argument);
        examined := examined + 1;
        IF examined % 10000 = 0 THEN
            -- The client gives up on a server that is silent for long.
            RAISE INFO 'still searching';
        END IF;
        CONTINUE WHEN skips_first AND user_id = first_user AND name = first_name;
        IF kind IN ('characters', 'user') AND place IS NOT NULL
            OR kind = 'held_on' AND holder IS NOT NULL AND split_part(place, '/', 1) = argument
            OR kind = 'shared' AND holder IS DISTINCT FROM asker
        THEN
            RETURN NEXT;
            most := most - 1;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION fangate_renew_2(the_realm text, the_holder bigint, the_counter bigint, watched bigint[])
RETURNS bigint[] LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '4s' AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    INSERT INTO fangate_leases AS lease (realm, holder, counter) VALUES (the_realm, the_holder, the_counter)
    ON CONFLICT (realm, holder) DO UPDATE SET counter = the_counter, renewed_at = now()
    WHERE lease.counter < the_counter;
    RETURN ARRAY(
        SELECT (SELECT counter FROM fangate_leases WHERE (realm, holder) = (the_realm, list.other))
        FROM unnest(watched) WITH ORDINALITY AS list (other, number) ORDER BY number
    );
END $$;

