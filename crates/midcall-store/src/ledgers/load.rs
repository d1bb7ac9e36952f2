//! Starting a ledger, and reading one or a part of one.

use std::sync::LazyLock;

use midcall_core::call::CallRecord;
use midcall_core::id::{Id, InvocationId};
use midcall_core::ledger::{Entry, Head, Label, Ledger, Published, Shared, SharedEntry};

use crate::calls::{ERASED, number};
use crate::database::{Mode, Row, ToParam, Transaction, params};
use crate::log::bundles::{self, Bundled};
use crate::log::rows::{ENTRY, read_entry};
use crate::{Result, Scope};

/// One message holds at most 128 tool calls, which may all bear one label.
const MOST_BEARERS: u32 = 128;

/// One statement, so that it sees one moment and takes one round trip.
pub(super) static LOAD: LazyLock<String> = LazyLock::new(|| {
    let key = "(SELECT key FROM midcall_calls WHERE tenant = ?1 AND id = ?2)";
    let no_record = ["NULL"; 8].join(", ");
    format!(
        "SELECT 'call', version, sealed, key, {no_record}, NULL, head FROM midcall_calls WHERE tenant = ?1 AND id = ?2
         UNION ALL SELECT 'entry', label, NULL, {ENTRY} FROM midcall_invocations WHERE call = {key} AND needed = 1
         UNION ALL SELECT 'label', label, NULL, id, {no_record}, NULL, NULL FROM midcall_invocations
             WHERE call = {key} AND needed = 0 AND label IS NOT NULL"
    )
});

/// A ledger as the store has it.
pub struct Loaded {
    /// Without its archived entries.
    pub ledger: Ledger,
    /// What its next change must expect.
    pub version: i64,
}

fn load(tx: &mut Transaction, tenant: Id, id: &str) -> Result<Option<Loaded>> {
    let sealer = &tx.shared.sealer;
    let mut own = None;
    let (mut entries, mut archived) = (Vec::new(), Vec::new());
    tx.each(&LOAD, params![tenant, id], &mut |mut row| {
        let (kind, number, sealed) = (row.text()?, row.maybe_int(), row.maybe_bytes());
        match (kind.as_str(), sealed) {
            ("call", Some(sealed)) => {
                let key = row.int()?;
                let head = row.last_bytes().map(|head| sealer.open(key, head)).transpose()?;
                let head = head.unwrap_or(Head { dropped: true, ..Head::default() });
                own = Some((sealer.open(key, sealed)?, head, number.unwrap_or(0)));
            }
            ("entry", _) => entries.push(read_entry(&mut row, sealer)?),
            _ => archived.extend(number.map(Label)),
        }
        Ok(())
    })?;
    Ok(own.map(|(call, head, version)| Loaded { ledger: Ledger::new(call, head, entries, archived), version }))
}

impl Scope {
    async fn read_ledger<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Transaction, Id) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (opened, tenant) = (&self.store.0, self.tenant);
        let workers = opened.ledgers.as_ref().or(opened.readers.as_ref()).unwrap_or(&opened.writers);
        workers.run(Mode::Read, move |tx| read(tx, tenant)).await
    }

    /// Stores a new call, whose ledger then has version 0. False, and no change, if its id is taken.
    pub async fn start_ledger(&self, ledger: &Ledger) -> Result<bool> {
        let (call, sealer) = (ledger.call().clone(), &self.store.0.shared.sealer);
        let (due_at, head, sealed) =
            (ledger.due_at(), sealer.seal(call.key.0, ledger.head()), sealer.seal(call.key.0, &call));
        let mode = if self.store.is_clustered() { Mode::Statement } else { Mode::Durable };
        self.run(mode, move |tx, tenant| {
            let CallRecord { id, from_number, to_number, agent, .. } = &call.record;
            let [from_key, to_key] = [from_number, to_number].map(|text| text.as_deref().map(number::key_of));
            let sql = "INSERT INTO midcall_calls VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, ?7, NULL, ?8, ?9) \
                ON CONFLICT DO NOTHING RETURNING key";
            Ok(tx.one(sql, params![call.key, tenant, id, from_key, to_key, agent, due_at, head, sealed])?.is_some())
        })
        .await
    }

    /// The ledger of the call with this id, without its archived entries.
    pub async fn load_ledger(&self, id: &str) -> Result<Option<Loaded>> {
        let id = id.to_owned();
        self.read_ledger(move |tx, tenant| load(tx, tenant, &id)).await
    }

    /// The latest entries of a call that bear this label.
    pub async fn entries_labelled(&self, call: Id, label: Label) -> Result<Vec<Entry>> {
        self.entries_where(call, label.0, "label = ?3 AND entry IS NOT NULL ORDER BY id DESC").await
    }

    /// The latest entries of a call that are of this tool.
    pub async fn entries_named(&self, call: Id, tool: String) -> Result<Vec<Entry>> {
        self.entries_where(call, tool, "name = ?3 AND entry IS NOT NULL ORDER BY id DESC").await
    }

    /// An entry of a call, and those that follow it. Once the ledger has been dropped, they are made from the log.
    pub async fn entries_around(&self, call: Id, id: InvocationId) -> Result<Vec<Entry>> {
        let rest =
            "(id = ?3 OR (follows = ?3 AND status = 'unknown')) ORDER BY CASE WHEN id = ?3 THEN 0 ELSE 1 END, id DESC";
        let entries = self.entries_where(call, id.0, rest).await?;
        if !entries.is_empty() {
            return Ok(entries);
        }
        self.run(Mode::Read, move |tx, tenant| {
            let place = Bundled::of_call(tenant, call).find(tx, id)?;
            let records = bundles::records(tx, place.as_slice())?;
            Ok(records.into_iter().map(|(_, record)| Entry::from_log(record, None)).collect())
        })
        .await
    }

    /// `rest` is a condition on `wanted`, and an order.
    async fn entries_where(
        &self,
        call: Id,
        wanted: impl ToParam + Send + 'static,
        rest: &'static str,
    ) -> Result<Vec<Entry>> {
        self.read_ledger(move |tx, tenant| {
            let sql = format!(
                "SELECT {ENTRY} FROM midcall_invocations WHERE call = ?1 AND tenant + 0 = ?2 AND {rest} LIMIT ?4"
            );
            let rows = tx.query(&sql, params![call, tenant, wanted, MOST_BEARERS])?;
            rows.into_iter().map(|mut row| read_entry(&mut row, &tx.shared.sealer)).collect()
        })
        .await
    }

    /// What a caller's calls share, but for the entries of the `own` call.
    pub async fn shared(&self, key: String, own: Id) -> Result<Shared> {
        let caller = self.caller(&key);
        self.read_ledger(move |tx, _| {
            let sql = format!(
                "SELECT tickets.ticket, invocation, \
                     (SELECT calls.id FROM midcall_calls AS calls WHERE calls.key = call), {ENTRY} \
                 FROM (SELECT invocation, max(ticket) AS ticket FROM midcall_shares WHERE caller = ?1 GROUP BY invocation) \
                     AS tickets \
                 LEFT JOIN midcall_invocations ON id = invocation AND call <> ?2 AND entry IS NOT NULL \
                 ORDER BY tickets.ticket"
            );
            let mut shared = Shared { key, latest_ticket: 0, latest_erased: None, entries: Vec::new() };
            for mut row in tx.query(&sql, params![caller, own])? {
                shared.latest_ticket = row.int()?;
                if row.int()? == ERASED {
                    shared.latest_erased = Some(shared.latest_ticket);
                } else if let Some(call_id) = row.maybe_text() {
                    let entry = read_entry(&mut row, &tx.shared.sealer)?;
                    shared.entries.push(SharedEntry { ticket: shared.latest_ticket, call_id, entry });
                }
            }
            Ok(shared)
        })
        .await
    }

    /// The event of a call's stream that comes `after` this one.
    pub async fn published(&self, call: Id, after: i64) -> Result<Option<Published>> {
        self.run(Mode::Read, move |tx, tenant| {
            let sql = "SELECT sequence, invocation, streams.sealed FROM midcall_streams AS streams \
                JOIN midcall_calls AS calls ON calls.key = call \
                WHERE call = ?1 AND tenant = ?2 AND sequence > ?3 ORDER BY sequence LIMIT 1";
            let (row, sealer) = (tx.one(sql, params![call, tenant, after])?, &tx.shared.sealer);
            let read = |mut row: Row| {
                Ok(Published {
                    sequence: row.int()?,
                    invocation: row.id()?,
                    result: sealer.open(call.0, row.bytes()?)?,
                })
            };
            row.map(read).transpose()
        })
        .await
    }
}
