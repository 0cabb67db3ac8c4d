-- Each party of each row of the audit, by which a record's history is found. A trigger keeps it in step with
-- fangate_commits, also for a process that knows only schema 1. `number` is 0 where the audit has none.
CREATE TABLE fangate_commit_parties (
    realm text NOT NULL,
    user_id text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    number bigint NOT NULL,
    id text COLLATE "C" NOT NULL,
    PRIMARY KEY (realm, user_id, name, at, number, id)
);

CREATE FUNCTION fangate_index_commit_2() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    party jsonb;
BEGIN
    IF TG_OP <> 'INSERT' THEN
        FOR party IN SELECT jsonb_array_elements(OLD.parties) LOOP
            DELETE FROM fangate_commit_parties WHERE (realm, user_id, name, at, number, id)
                = (OLD.realm, party ->> 0, party ->> 1, OLD.at, coalesce(OLD.number, 0), OLD.id);
        END LOOP;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        INSERT INTO fangate_commit_parties
        SELECT NEW.realm, list.one ->> 0, list.one ->> 1, NEW.at, coalesce(NEW.number, 0), NEW.id
        FROM jsonb_array_elements(NEW.parties) AS list (one) ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END $$;

