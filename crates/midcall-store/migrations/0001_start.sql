-- One text serves SQLite and PostgreSQL: {int} and {bytes} stand for each one's types.
-- SQLite ends every index with the row's key by itself, so only PostgreSQL is told to.
-- Keys are times (see midcall_core::id). Columns named `sealed` or `memo` are encrypted.

-- The data key, sealed with the operator's key. There are two rows only during a rotation.
CREATE TABLE data_keys (sealed {bytes} NOT NULL);

CREATE TABLE nodes (slot {int} PRIMARY KEY, token {int} NOT NULL, expires_at {int} NOT NULL);

CREATE TABLE tenants (
    key {int} PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    is_default {int} NOT NULL,
    revision {int} NOT NULL,
    retention_days {int} NOT NULL,
    profile TEXT NOT NULL
);

-- Tenant 0 is the operator.
CREATE TABLE api_keys (id {int} PRIMARY KEY, tenant {int} NOT NULL, hash {bytes} NOT NULL, scope TEXT NOT NULL, initial {int} NOT NULL);
CREATE INDEX api_keys_by_tenant ON api_keys (tenant);

CREATE TABLE definitions (
    tenant {int} NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    position {int} NOT NULL,
    sealed {bytes} NOT NULL,
    PRIMARY KEY (tenant, kind, name)
);

CREATE TABLE refresh_tokens (
    tenant {int} NOT NULL,
    client TEXT NOT NULL,
    locked_until {int} NOT NULL,
    sealed {bytes},
    PRIMARY KEY (tenant, client)
);

CREATE TABLE calls (
    key {int} PRIMARY KEY,
    tenant {int} NOT NULL,
    id TEXT NOT NULL,
    from_number TEXT,
    to_number TEXT,
    agent TEXT,
    version {int} NOT NULL,
    -- When the sweeper next looks: to end it if it is idle, or to drop its memos once it has ended.
    due_at {int},
    ended_at {int},
    history TEXT NOT NULL,
    sealed {bytes} NOT NULL
);
CREATE UNIQUE INDEX calls_by_id ON calls (tenant, id);
CREATE INDEX calls_by_tenant ON calls (tenant /*pg , key*/);
CREATE INDEX calls_by_from ON calls (tenant, from_number /*pg , key*/) WHERE from_number IS NOT NULL;
CREATE INDEX calls_by_to ON calls (tenant, to_number /*pg , key*/) WHERE to_number IS NOT NULL;
CREATE INDEX calls_by_agent ON calls (tenant, agent /*pg , key*/) WHERE agent IS NOT NULL;
CREATE INDEX calls_due ON calls (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE invocations (
    id {int} PRIMARY KEY,
    tenant {int} NOT NULL,
    call {int} NOT NULL,
    tool_call_id TEXT,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    -- The columns from here to `memo` are null for reads, which so stay out of the partial indexes.
    -- A keyed hash of the tool's name and its identity arguments.
    identity {int},
    -- Orders the actions of one identity whatever the nodes' clocks say. A replay has that of the action it gave.
    action {int},
    replay {int},
    -- The node that has yet to record its result, or whether the runtime got it.
    node {int},
    seen_turn {int},
    cancelled {int},
    memo {bytes},
    detail TEXT NOT NULL,
    arguments TEXT,
    request TEXT,
    output TEXT
);
CREATE INDEX invocations_by_tenant ON invocations (tenant /*pg , id*/);
CREATE INDEX invocations_by_call ON invocations (call /*pg , id*/);
CREATE INDEX invocations_by_name ON invocations (tenant, name /*pg , id*/);
CREATE INDEX invocations_failed ON invocations (tenant, status /*pg , id*/) WHERE status <> 'ok' AND status <> 'pending';
CREATE INDEX actions_by_identity ON invocations (call, identity, action, replay /*pg , id*/) WHERE identity IS NOT NULL;
CREATE INDEX actions_by_tool_call ON invocations (call, tool_call_id /*pg , id*/) WHERE action IS NOT NULL;
CREATE INDEX invocations_open ON invocations (node) WHERE node IS NOT NULL;

CREATE TABLE background_results (
    call {int} NOT NULL,
    sequence {int} NOT NULL,
    invocation {int} NOT NULL,
    sealed {bytes} NOT NULL,
    PRIMARY KEY (call, sequence)
);

CREATE TABLE notices (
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
CREATE INDEX notices_by_tenant ON notices (tenant /*pg , id*/);
CREATE INDEX notices_by_webhook ON notices (tenant, webhook /*pg , id*/);
CREATE INDEX notices_by_call ON notices (call);
CREATE INDEX notices_undelivered ON notices (tenant, status /*pg , id*/) WHERE status <> 'delivered';
CREATE INDEX notices_due ON notices (tenant, webhook, next_at) WHERE next_at IS NOT NULL;

CREATE TABLE stats (
    tenant {int} NOT NULL,
    slot {int} NOT NULL,
    name TEXT NOT NULL,
    bucket {int} NOT NULL,
    count {int} NOT NULL,
    errors {int} NOT NULL,
    PRIMARY KEY (tenant, slot, name, bucket)
) /*sqlite WITHOUT ROWID*/;
