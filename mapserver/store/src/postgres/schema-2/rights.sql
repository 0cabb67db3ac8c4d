-- Whoever may write records gets what this schema needs for that, so that its maps go on working.
DECLARE
    writer text;
BEGIN
    FOR writer IN
        SELECT DISTINCT CASE WHEN acl.grantee = 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) AS acl
        WHERE pg_class.oid = 'fangate_records'::regclass AND acl.privilege_type = 'UPDATE'
    LOOP
        EXECUTE 'GRANT SELECT ON fangate_schema, fangate_store TO ' || writer;
        EXECUTE 'GRANT SELECT, INSERT, UPDATE, DELETE ON fangate_realms, fangate_leases, fangate_online, fangate_mail,'
            || ' fangate_mailboxes, fangate_names, fangate_scores, fangate_score_counts, fangate_bulletins,'
            || ' fangate_commit_parties TO ' || writer;
        EXECUTE 'GRANT USAGE ON SEQUENCE fangate_commit_numbers TO ' || writer;
    END LOOP;
END;

-- The order of commits across processes. It is null in the rows of a process that knows only schema 1.
ALTER TABLE fangate_commits ADD COLUMN number bigint;

CREATE TRIGGER fangate_commit_indexed AFTER INSERT OR UPDATE OR DELETE ON fangate_commits
FOR EACH ROW EXECUTE FUNCTION fangate_index_commit_2();

UPDATE fangate_store SET had_commits = EXISTS (SELECT FROM fangate_commits);
