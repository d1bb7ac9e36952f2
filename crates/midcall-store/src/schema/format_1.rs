//! Upgrading a store of format 1, which had no ledgers: an action's state was spread over its row's columns and a memo.

use std::collections::BTreeMap;

use midcall_core::call::{CallState, Found, Vars};
use midcall_core::id::{Id, InvocationId};
use midcall_core::ledger::{Delivery, Entry, Head, Label, SentRequest, Sighting, State};
use midcall_core::outcome::{Outcome, Status};
use midcall_core::spec::Effect;
use midcall_core::template::Arguments;
use serde::Deserialize;

use crate::Result;
use crate::calls::number;
use crate::database::{Connection, Row, ToParam, params};
use crate::log::rows::{RECORD, entry_cells, read_record};
use crate::sealing::Sealer;

/// These are the same in format 2, under a new name.
const UNCHANGED: [&str; 8] =
    ["data_keys", "nodes", "tenants", "api_keys", "definitions", "refresh_tokens", "notices", "stats"];
/// The format did not say which actions an undo might name, so a call's latest are all kept in mind.
const LATEST_ACTIONS_KEPT: usize = 500;

/// An application may have a table of one of these names, but hardly of all.
pub fn is_present(connection: &mut dyn Connection) -> Result<bool> {
    for table in ["migrations", "data_keys", "background_results", "invocations"] {
        if !connection.has_table(table)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A node that is only cut off must not write between the copy and the drop.
pub fn lock_tables(connection: &mut dyn Connection) -> Result<()> {
    let tables = UNCHANGED.join(", ");
    connection.script(&format!("/*pg LOCK TABLE calls, invocations, background_results, {tables}*/"))
}

pub fn copy_tables(connection: &mut dyn Connection) -> Result<()> {
    for table in UNCHANGED {
        connection.script(&format!("INSERT INTO midcall_{table} SELECT * FROM {table}"))?;
    }
    connection.script(
        "INSERT INTO midcall_streams SELECT * FROM background_results;
         INSERT INTO midcall_calls
             SELECT key, tenant, id, from_number, to_number, agent, version, due_at, ended_at, NULL, sealed FROM calls;
         INSERT INTO midcall_invocations
             SELECT id, tenant, call, tool_call_id, name, status, NULL, CASE WHEN replay = 1 THEN action END, NULL, NULL,
                 NULL, detail, arguments, request, output, NULL
             FROM invocations",
    )?;
    file_numbers(connection)
}

/// Format 1 kept a call's numbers as they were written.
fn file_numbers(connection: &mut dyn Connection) -> Result<()> {
    let sql = "SELECT key, from_number, to_number FROM calls \
        WHERE key > ?1 AND (from_number IS NOT NULL OR to_number IS NOT NULL) ORDER BY key LIMIT 1000";
    let mut after = 0;
    while let calls @ [_, ..] = &mut connection.query(sql, params![after])?[..] {
        for row in calls {
            after = row.int()?;
            let [from_key, to_key] =
                [row.maybe_text(), row.maybe_text()].map(|text| text.as_deref().map(number::key_of));
            let sql = "UPDATE midcall_calls SET from_key = ?2, to_key = ?3 WHERE key = ?1";
            connection.execute(sql, params![after, from_key, to_key])?;
        }
    }
    Ok(())
}

/// Gives a ledger to each call that still had its memos, and drops the old tables.
pub fn make_ledgers(connection: &mut dyn Connection, sealer: &Sealer) -> Result<()> {
    let sql = "SELECT key, tenant, due_at, history, sealed, \
        (SELECT max(sequence) FROM background_results WHERE call = key) \
        FROM calls WHERE due_at IS NOT NULL AND key > ?1 ORDER BY key LIMIT 1000";
    let mut after = 0;
    while let calls @ [_, ..] = &mut connection.query(sql, params![after])?[..] {
        for row in calls {
            after = make_ledger(connection, sealer, row)?.0;
        }
    }
    for table in UNCHANGED.iter().chain(&["calls", "invocations", "background_results"]) {
        connection.script(&format!("DROP TABLE {table}"))?;
    }
    // This is what makes the older version refuse the store, where it would otherwise begin an empty one beside it.
    connection.script("INSERT INTO migrations VALUES (2); /*pg ALTER TABLE migrations ENABLE ROW LEVEL SECURITY*/")
}

#[derive(Deserialize)]
struct History {
    finished: u64,
    last_success: BTreeMap<String, u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Memo {
    arguments: Option<Arguments>,
    used: Vars,
    left: Vars,
    sent: Option<SentRequest>,
    outcome: Option<Outcome>,
    vars: Vars,
    order: u64,
    background: bool,
    awaited: bool,
}

/// Gives the call's key.
fn make_ledger(connection: &mut dyn Connection, sealer: &Sealer, row: &mut Row) -> Result<Id> {
    let (key, tenant, review_at): (Id, Id, _) = (row.id()?, row.id()?, row.int()?);
    let History { finished, last_success } = row.json()?;
    let call: CallState = sealer.open(key.0, row.bytes()?)?;
    let entries = read_entries(connection, sealer, key)?;
    let head = Head {
        position: entries.len() as u64,
        finished,
        successes: last_success,
        has_turns: call.record.turn > 1,
        stream_length: row.maybe_int().unwrap_or(0),
        review_at,
        ..Head::default()
    };
    connection.execute("UPDATE midcall_calls SET head = ?2 WHERE key = ?1", params![key, sealer.seal(key.0, &head)])?;
    for entry in entries.values() {
        let [id, _, _, _, _, _, label, follows, node, needed, sealed, ..] =
            entry_cells(tenant, key, entry, Some(sealer));
        let sql = "UPDATE midcall_invocations SET label = ?2, follows = ?3, node = ?4, needed = ?5, entry = ?6 \
            WHERE id = ?1";
        connection.execute(sql, &[&id, &label, &follows, &node, &needed, &sealed].map(ToParam::param))?;
    }
    Ok(key)
}

fn read_entries(connection: &mut dyn Connection, sealer: &Sealer, call: Id) -> Result<BTreeMap<InvocationId, Entry>> {
    let sql = format!(
        "SELECT id, {RECORD}, memo, node, seen_turn FROM (SELECT *, NULL AS packed FROM invocations) AS old \
         WHERE call = ?1 AND memo IS NOT NULL ORDER BY id"
    );
    let mut entries = BTreeMap::<InvocationId, Entry>::new();
    for (position, mut row) in (1..).zip(connection.query(&sql, params![call])?) {
        let (entry, seen_turn) = read_entry(&mut row, sealer, position)?;
        let (id, status, label, action) =
            (entry.id(), entry.status(), entry.label, entry.follows.unwrap_or(entry.id()));
        let resent = entry.record.detail.resend_of.and_then(|first| entries.get_mut(&first));
        if let Some(first) = resent.filter(|first| first.status() == Status::Unknown && status != Status::Ok) {
            first.follows = Some(id);
        }
        entries.insert(id, entry);
        if let (Some(action), Some(turn)) =
            (entries.get_mut(&action).filter(|action| action.status() == status), seen_turn)
        {
            action.sightings.push(Sighting { label, turn, position });
        }
    }
    let actions = entries.values_mut().rev().filter(|entry| entry.was_sent() && entry.status() != Status::Error);
    for (index, action) in actions.enumerate() {
        action.lasting = index < LATEST_ACTIONS_KEPT || action.record.detail.effect == Some(Effect::Once);
    }
    Ok(entries)
}

/// Also gives the turn in which the model saw its result.
fn read_entry(row: &mut Row, sealer: &Sealer, position: u64) -> Result<(Entry, Option<u32>)> {
    let id = row.int()?;
    let record = read_record(id, row)?;
    let memo: Memo = sealer.open(id, row.bytes()?)?;
    let (node, seen_turn) = (row.maybe_int(), row.maybe_int().map(|turn| turn as u32));
    let follows = record.detail.replay_of;
    let state = match record.status {
        Status::Pending if follows.is_some() => State::Joined,
        Status::Pending => State::Sending,
        Status::Unknown if memo.awaited => State::AwaitingLateAnswer,
        Status::Unknown => State::InDoubt,
        Status::Ok | Status::Error => State::Done,
    };
    let delivery = match (seen_turn, node) {
        (Some(_), _) => Delivery::Seen { position },
        (None, _) if memo.background && record.status != Status::Pending => Delivery::OnStream,
        (None, Some(_)) => Delivery::Owed,
        (None, None) => Delivery::Missed,
    };
    let found = |(name, value): (String, serde_json::Value)| Found {
        sensitive: record.detail.vars.get(&name).is_some_and(|shown| *shown != value),
        value: Some(value).filter(|value| !value.is_null()),
        name,
    };
    let entry = Entry {
        state,
        position,
        owner: node.unwrap_or(0),
        label: record.tool_call_id.as_deref().map(Label::of_tool_call),
        arguments: memo.arguments.unwrap_or_default(),
        variables: memo.used,
        follows,
        sent_at: follows.is_none().then_some(record.id.time().0),
        sent: memo.sent,
        unmasked: memo.outcome,
        found: memo.left.into_iter().chain(memo.vars).collect::<Vars>().into_iter().map(found).collect(),
        finished: memo.order,
        delivery,
        background: memo.background,
        record,
        ..Entry::default()
    };
    Ok((entry, seen_turn))
}
