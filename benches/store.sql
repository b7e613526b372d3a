-- A graph of :jobs build jobs, ten edges each, over ten days. Each job reads the output of the one
-- before it, in chains of 50. The lane, the shell, the compiler and the log are hubs: each has an
-- edge for every job.

SET maintenance_work_mem = '1GB';

CREATE FUNCTION pg_temp.id(name text) RETURNS uuid IMMUTABLE LANGUAGE sql RETURN md5(name)::uuid;

CREATE TEMP VIEW jobs AS
SELECT job, 'job-' || lpad(job::text, 7, '0') AS title, date '2026-01-01' + job * 10 / :jobs AS day,
       timestamptz '2026-01-01 00:00Z' + job * interval '10 days' / :jobs AS time
FROM generate_series(0, :jobs - 1) AS job;

-- Indexes are built faster after the rows.
CREATE TEMP TABLE indexes AS
SELECT indexname, replace(indexdef, ' ON ONLY ', ' ON ') AS indexdef FROM pg_indexes
WHERE indexname ~ '^(nodes|edges)_by_';
SELECT 'DROP INDEX ' || indexname FROM indexes \gexec

SELECT count(open_day(date '2026-01-01' + n)) FROM generate_series(0, 9) AS n;

INSERT INTO hosts VALUES (pg_temp.id('host'), 'build', '2026-01-10');

INSERT INTO nodes (id, agent_id, first_seen, last_seen, first_day, last_day, type, name, names, properties)
SELECT pg_temp.id(name), pg_temp.id('host'), '2026-01-01', '2026-01-11', '2026-01-01', '2026-01-10',
       CASE name WHEN 'lane' THEN 'Process' ELSE 'File' END, '/' || name, ARRAY['/' || name],
       jsonb_build_object('path', '/' || name)
FROM (
    SELECT unnest('{lane,shell,compiler,log}'::text[])
    UNION ALL SELECT 'source' || generate_series(0, 999)
) AS lasting (name);

INSERT INTO nodes (id, agent_id, first_seen, last_seen, first_day, last_day, type, pid, name, names, properties, ended)
SELECT pg_temp.id(role || job), pg_temp.id('host'), time, time, day, day, type, pid, name, ARRAY[name],
       jsonb_strip_nulls(jsonb_build_object(key, name, 'pid', pid)), ended
FROM jobs, LATERAL (VALUES
    ('job', 'Process', job * 2 % 32768, 'command_line', 'build-job ' || title, ARRAY[0, job * 10 + 9, 0]),
    ('child', 'Process', job * 2 % 32768 + 1, 'command_line', 'cc -c ' || title, ARRAY[0, job * 10 + 7, 0]),
    ('output', 'File', NULL, 'path', '/out/' || title || '.o', NULL)
) AS node (role, type, pid, key, name, ended);

INSERT INTO edges (time, boot_id, monotonic_time, kafka_offset, day, flow, agent_id, event_id, source_id, destination_id, late, type, properties)
SELECT time, 0, job * 10 + step, 0, day, flow::flow, pg_temp.id('host'), pg_temp.id(job || '.' || step),
       pg_temp.id(source), pg_temp.id(destination), false, type, '{}'
FROM jobs, LATERAL (VALUES
    (0, 'ProcessStart', 'write', 'lane', 'job' || job),
    (1, 'ImageLoad', 'read', 'job' || job, 'shell'),
    (2, 'FileRead', 'open_read', 'job' || job, 'source' || job % 1000),
    (3, 'FileRead', 'open_read', 'job' || job, CASE job % 50 WHEN 0 THEN 'source0' ELSE 'output' || job - 1 END),
    (4, 'ProcessStart', 'write', 'job' || job, 'child' || job),
    (5, 'ImageLoad', 'read', 'child' || job, 'compiler'),
    (6, 'FileCreate', 'open_write', 'child' || job, 'output' || job),
    (7, 'ProcessStop', 'write', 'child' || job, NULL),
    (8, 'FileWrite', 'open_write', 'job' || job, 'log'),
    (9, 'ProcessStop', 'write', 'job' || job, NULL)
) AS edge (step, type, flow, source, destination);

SELECT indexdef FROM indexes \gexec
VACUUM ANALYZE nodes, edges;
CHECKPOINT;
