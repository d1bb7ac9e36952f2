-- Format 3: a busy tool's successful reads are logged many to a row. See src/log/bundle.rs.

CREATE TABLE midcall_bundles (
    -- The highest id of the invocations that it was written with. All of them are in the same period.
    id {int} PRIMARY KEY,
    tenant {int} NOT NULL,
    name TEXT NOT NULL,
    -- Each one's id and call, and where its record ends. Not encrypted.
    members {bytes} NOT NULL,
    -- Compressed, and not encrypted.
    records {bytes} NOT NULL
);
CREATE INDEX midcall_bundles_by_tenant ON midcall_bundles (tenant /*pg , id*/);
CREATE INDEX midcall_bundles_by_name ON midcall_bundles (tenant, name /*pg , id*/);
/*pg ALTER TABLE midcall_bundles ALTER members SET STORAGE PLAIN, ALTER records SET STORAGE EXTERNAL;*/

-- The periods in which a call has invocations in bundles, each by its lowest id.
CREATE TABLE midcall_call_periods (
    tenant {int} NOT NULL,
    call {int} NOT NULL,
    start {int} NOT NULL,
    PRIMARY KEY (tenant, call, start)
) /*sqlite WITHOUT ROWID*/;
