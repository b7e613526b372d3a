-- docs/store.md describes these tables. A migration that has been released is never edited.

CREATE EXTENSION IF NOT EXISTS pg_trgm;

CREATE TABLE hosts (
    agent_id uuid PRIMARY KEY,
    name     text,
    last_day date NOT NULL
);

CREATE TABLE nodes (
    id         uuid PRIMARY KEY,
    agent_id   uuid NOT NULL,
    first_seen timestamptz NOT NULL,
    last_seen  timestamptz NOT NULL,
    first_day  date NOT NULL,
    last_day   date NOT NULL,
    pid        bigint,
    port       bigint,
    type       text NOT NULL,
    name       text,
    names      text[] NOT NULL,
    properties jsonb NOT NULL,
    ended      bigint[]
) WITH (fillfactor = 85); -- Seeing a node again then rarely touches its indexes.

CREATE FUNCTION searchable(names text[]) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS $$ SELECT array_to_string(names, E'\n') $$;

CREATE INDEX nodes_by_name ON nodes USING gin (searchable(names) gin_trgm_ops);
CREATE INDEX nodes_by_pid ON nodes (pid, first_seen) WHERE pid IS NOT NULL;
CREATE INDEX nodes_by_port ON nodes (port, first_seen) WHERE port IS NOT NULL;
CREATE INDEX nodes_by_last_day ON nodes (last_day);

CREATE TYPE flow AS ENUM ('write', 'read', 'exchange', 'open_write', 'open_read', 'open_exchange');

-- The day is the one on which the event was stored, so no host's clock chooses a partition.
CREATE TABLE edges (
    time           timestamptz NOT NULL,
    boot_id        bigint NOT NULL,
    monotonic_time bigint NOT NULL,
    kafka_offset   bigint NOT NULL,
    day            date NOT NULL,
    flow           flow,
    agent_id       uuid NOT NULL,
    event_id       uuid NOT NULL,
    source_id      uuid,
    destination_id uuid,
    late           boolean NOT NULL,
    type           text NOT NULL,
    properties     jsonb NOT NULL
) PARTITION BY RANGE (day);

-- With the flow in the key, the few writers of a library are found without passing its readers.
CREATE INDEX edges_by_source ON edges (source_id, flow, boot_id, monotonic_time, kafka_offset);
CREATE INDEX edges_by_destination
    ON edges (destination_id, flow, boot_id, monotonic_time, kafka_offset);

-- A unique index on edges would hold within one day only.
CREATE TABLE event_ids (
    agent_id uuid,
    event_id uuid,
    day      date NOT NULL,
    PRIMARY KEY (agent_id, event_id)
);

CREATE INDEX event_ids_by_day ON event_ids (day);

CREATE TABLE rejects (
    day          date NOT NULL,
    partition    integer NOT NULL,
    kafka_offset bigint NOT NULL,
    reason       text NOT NULL,
    value        bytea NOT NULL
);

CREATE TABLE offsets (
    topic       text,
    partition   integer,
    topic_id    uuid NOT NULL,
    next_offset bigint NOT NULL,
    lost        bigint NOT NULL DEFAULT 0,
    epoch       bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (topic, partition)
);

CREATE VIEW events AS
SELECT edges.time, hosts.name AS host, edges.type, source.pid,
       source.name AS source, destination.name AS destination, edges.properties,
       edges.agent_id, edges.event_id, source_id, destination_id, day
FROM edges
LEFT JOIN hosts ON hosts.agent_id = edges.agent_id
LEFT JOIN nodes AS source ON source.id = source_id
LEFT JOIN nodes AS destination ON destination.id = destination_id;

-- Makes the day's partition if it is missing. Attaching, unlike PARTITION OF, waits for no reader.
CREATE FUNCTION open_day(day date) RETURNS date LANGUAGE plpgsql AS $$
DECLARE
    part text := 'edges_' || to_char(day, 'YYYYMMDD');
BEGIN
    IF to_regclass(part) IS NULL THEN
        LOCK TABLE ONLY edges IN SHARE UPDATE EXCLUSIVE MODE;
        IF to_regclass(part) IS NULL THEN
            EXECUTE format('CREATE TABLE %I (LIKE edges)', part);
            EXECUTE format(
                'ALTER TABLE edges ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)',
                part, day, day + 1
            );
        END IF;
    END IF;
    RETURN day;
END $$;
