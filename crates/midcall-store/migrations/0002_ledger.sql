-- Format 2: every table. A store of format 1 is copied into these; see src/schema/format_1.rs.
-- One text serves SQLite and PostgreSQL: {int} and {bytes} stand for each one's types.
-- SQLite ends every index with the row's key by itself, so only PostgreSQL is told to.
-- Keys are times (see midcall_core::id). Columns of {bytes} are encrypted, but for hashes.

-- The data key, sealed with the operator's key. There are two rows only during a rotation.
CREATE TABLE midcall_data_keys (sealed {bytes} NOT NULL);

CREATE TABLE midcall_nodes (slot {int} PRIMARY KEY, token {int} NOT NULL, expires_at {int} NOT NULL);

CREATE TABLE midcall_tenants (
    key {int} PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    is_default {int} NOT NULL,
    revision {int} NOT NULL,
    retention_days {int} NOT NULL,
    profile TEXT NOT NULL
);

-- Tenant 0 is the operator.
CREATE TABLE midcall_api_keys (
    id {int} PRIMARY KEY,
    tenant {int} NOT NULL,
    hash {bytes} NOT NULL,
    scope TEXT NOT NULL,
    initial {int} NOT NULL
);
CREATE INDEX midcall_api_keys_by_tenant ON midcall_api_keys (tenant);

CREATE TABLE midcall_definitions (
    tenant {int} NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    position {int} NOT NULL,
    sealed {bytes} NOT NULL,
    PRIMARY KEY (tenant, kind, name)
);

CREATE TABLE midcall_refresh_tokens (
    tenant {int} NOT NULL,
    client TEXT NOT NULL,
    locked_until {int} NOT NULL,
    sealed {bytes},
    PRIMARY KEY (tenant, client)
);

CREATE TABLE midcall_calls (
    key {int} PRIMARY KEY,
    tenant {int} NOT NULL,
    id TEXT NOT NULL,
    -- The call's numbers, as src/calls/number.rs files them.
    from_key TEXT /*pg COLLATE "C"*/,
    to_key TEXT /*pg COLLATE "C"*/,
    agent TEXT,
    -- Counts the commits to its ledger. One that expects another count is refused.
    version {int} NOT NULL,
    -- When its ledger is next to be woken. Null once that has been dropped.
    due_at {int},
    ended_at {int},
    head {bytes},
    sealed {bytes} NOT NULL
) /*pg WITH (fillfactor = 70)*/;
CREATE UNIQUE INDEX midcall_calls_by_id ON midcall_calls (tenant, id);
CREATE INDEX midcall_calls_by_tenant ON midcall_calls (tenant /*pg , key*/);
CREATE INDEX midcall_calls_by_from ON midcall_calls (tenant, from_key /*pg , key*/) WHERE from_key IS NOT NULL;
CREATE INDEX midcall_calls_by_to ON midcall_calls (tenant, to_key /*pg , key*/) WHERE to_key IS NOT NULL;
CREATE INDEX midcall_calls_by_agent ON midcall_calls (tenant, agent /*pg , key*/) WHERE agent IS NOT NULL;
CREATE INDEX midcall_calls_due ON midcall_calls (due_at) WHERE due_at IS NOT NULL;

-- The log. A row whose invocation has an entry in its call's ledger holds that too.
CREATE TABLE midcall_invocations (
    id {int} PRIMARY KEY,
    tenant {int} NOT NULL,
    call {int} NOT NULL,
    tool_call_id TEXT,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    -- The columns from here to `entry` repeat what the entry says, so that it can be found.
    label {int},
    follows {int},
    -- The node that has yet to record something of it.
    node {int},
    -- 1 if it is loaded with its ledger. The others are fetched by their label or id.
    needed {int},
    entry {bytes},
    detail TEXT NOT NULL,
    arguments TEXT,
    request TEXT,
    output TEXT,
    -- In place of `output` and the detail's `response`, where those are long. Compressed, and not encrypted.
    packed {bytes}
);
CREATE INDEX midcall_invocations_by_tenant ON midcall_invocations (tenant /*pg , id*/);
CREATE INDEX midcall_invocations_by_call ON midcall_invocations (call /*pg , id*/);
CREATE INDEX midcall_invocations_by_name ON midcall_invocations (tenant, name /*pg , id*/);
CREATE INDEX midcall_invocations_failed ON midcall_invocations (tenant, status /*pg , id*/)
    WHERE status <> 'ok' AND status <> 'pending';
CREATE INDEX midcall_invocations_open ON midcall_invocations (node) WHERE node IS NOT NULL;

-- The events of each call's stream.
CREATE TABLE midcall_streams (
    call {int} NOT NULL,
    sequence {int} NOT NULL,
    invocation {int} NOT NULL,
    sealed {bytes} NOT NULL,
    PRIMARY KEY (call, sequence)
);

-- The order of the actions that one caller's calls share. `caller` is a keyed hash, of the tenant too.
CREATE TABLE midcall_shares (
    caller {bytes} NOT NULL,
    ticket {int} NOT NULL,
    call {int} NOT NULL,
    -- 0 once the call that took the ticket is erased. `call` is then the caller's call before it.
    invocation {int} NOT NULL,
    PRIMARY KEY (caller, ticket)
);
CREATE INDEX midcall_shares_by_call ON midcall_shares (call);

CREATE TABLE midcall_notices (
    id {int} PRIMARY KEY,
    tenant {int} NOT NULL,
    call {int},
    webhook TEXT NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    next_at {int},
    attempts {int} NOT NULL,
    -- Since it was last queued.
    failures {int} NOT NULL,
    attempt_log TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX midcall_notices_by_tenant ON midcall_notices (tenant /*pg , id*/);
CREATE INDEX midcall_notices_by_webhook ON midcall_notices (tenant, webhook /*pg , id*/);
CREATE INDEX midcall_notices_by_call ON midcall_notices (call);
CREATE INDEX midcall_notices_undelivered ON midcall_notices (tenant, status /*pg , id*/) WHERE status <> 'delivered';
CREATE INDEX midcall_notices_due ON midcall_notices (tenant, webhook, next_at) WHERE next_at IS NOT NULL;

CREATE TABLE midcall_stats (
    tenant {int} NOT NULL,
    slot {int} NOT NULL,
    name TEXT NOT NULL,
    bucket {int} NOT NULL,
    count {int} NOT NULL,
    errors {int} NOT NULL,
    PRIMARY KEY (tenant, slot, name, bucket)
) /*sqlite WITHOUT ROWID*/;
