--
-- PostgreSQL database dump
--

\restrict zI9nHj3x36myrK0iO60M2Moz5XDsZFqqvZ8aPKdUqzVctRxCOUrl4un9cbMLmMr

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: fangate_apply_1(text, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fangate_apply_1(the_realm text, write jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: fangate_claim_1(text, bigint, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fangate_claim_1(the_realm text, the_holder bigint, claim jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: fangate_commit_1(text, bigint, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fangate_commit_1(the_realm text, the_holder bigint, item jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: fangate_holds_1(text, bigint, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fangate_holds_1(the_realm text, the_holder bigint, write jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM fangate_records
    WHERE (realm, user_id, name) = (the_realm, write->>'user', write->>'name')
        AND (holder, epoch) = (the_holder, (write->'epoch')::bigint);
    RETURN FOUND;
END $$;


--
-- Name: fangate_run_1(text, bigint, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.fangate_run_1(the_realm text, the_holder bigint, round jsonb, OUT written boolean[], OUT committed boolean[], OUT claimed bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: fangate_commits; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fangate_commits (
    realm text NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    has_happened boolean NOT NULL,
    memo text NOT NULL,
    parties jsonb NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: fangate_records; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fangate_records (
    realm text NOT NULL,
    user_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    holder bigint DEFAULT 0 NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    sequence bigint DEFAULT 0 NOT NULL,
    is_free boolean DEFAULT true NOT NULL,
    is_wanted boolean DEFAULT false NOT NULL,
    place text,
    bytes bytea
)
WITH (fillfactor='70');


--
-- Name: fangate_schema; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fangate_schema (
    version integer NOT NULL
);


--
-- Data for Name: fangate_commits; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fangate_commits (realm, id, has_happened, memo, parties, at) FROM stdin;
guilds	20516a469d334c45-000000000005	t	a deposit	[["eve", "second"], ["", "record/bank"]]	2027-01-02 12:03:24.401632+00
guilds	20516a469d334c45-000000000006	t	a deposit	[["eve", "second"], ["", "record/bank"]]	2027-01-02 12:03:24.901728+00
default	61bf5af9b272382f-import	t	import	[["cy", ""]]	2027-01-02 12:03:25.996086+00
\.


--
-- Data for Name: fangate_records; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fangate_records (realm, user_id, name, holder, epoch, sequence, is_free, is_wanted, place, bytes) FROM stdin;
guilds		instance/vault/9	2328759333844896837	1	8	t	f		\\x76697369746564
guilds		record/bank	2328759333844896837	1	9	t	f		\\x3c000000
guilds		service/field/guild	2328759333844896837	1	10	t	f		\\x02000000
default		instance/vault/7	7416739575049194811	1	121	t	f		\\x
default	ada		7416739575049194811	1	119	t	f	field	\\x010000000000000000000000000004626c7565ee05039e0202036a61629d950d0573686f7574fbac1a0204626f6c64fcdb34076272756973656498c527030701000106617263686572010c4164612074686520426f6c640000010000c3420080ca42000000000000c03f
default	bob		7416739575049194811	2	120	t	f	vault/7	\\x010000000000000000000000000003726564e807000001036a61629b960d0003000000010672756e6e6572000000010000a040000000410000000000000000
guilds	eve	second	2328759333844896837	1	7	t	f	vault/9	\\x010000000000000000000000000003726564e807000000000428000000010672756e6e657200067365636f6e64030100002041000020410000000000000000
default	cy		7043448370717931567	1	2	t	f	field	\\x01010000f041000020420000000004626c75657b039e0202036a61629d950d0573686f7574fbac1a0204626f6c64fcdb34076272756973656498c52703070100010661726368657201024379
default	dee		7053997372107391563	1	21	f	f	field	\\x010000000000000000000000000004626c7565e8070000000003000000010672756e6e6572000000010000dc420000b4420000000000000000
\.


--
-- Data for Name: fangate_schema; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fangate_schema (version) FROM stdin;
1
\.


--
-- Name: fangate_commits fangate_commits_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fangate_commits
    ADD CONSTRAINT fangate_commits_pkey PRIMARY KEY (realm, id);


--
-- Name: fangate_records fangate_records_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fangate_records
    ADD CONSTRAINT fangate_records_pkey PRIMARY KEY (realm, user_id, name);


--
-- Name: fangate_schema fangate_schema_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fangate_schema
    ADD CONSTRAINT fangate_schema_pkey PRIMARY KEY (version);


--
-- Name: fangate_wanted; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fangate_wanted ON public.fangate_records USING btree (holder) WHERE (is_wanted AND (NOT is_free));


--
-- PostgreSQL database dump complete
--

\unrestrict zI9nHj3x36myrK0iO60M2Moz5XDsZFqqvZ8aPKdUqzVctRxCOUrl4un9cbMLmMr

