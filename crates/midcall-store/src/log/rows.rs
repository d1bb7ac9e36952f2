//! An invocation's row. The log's part is derived from the ledger's entry, and written with it.

use midcall_core::id::Id;
use midcall_core::json;
use midcall_core::ledger::Entry;
use midcall_core::log::Record;
use serde_json::value::RawValue;

use super::packing;
use crate::Result;
use crate::database::Column::{Bytes, Int, Text};
use crate::database::{Cell, Row, Table};
use crate::sealing::Sealer;

pub const INVOCATIONS: Table = Table {
    name: "midcall_invocations",
    columns: &[
        Int("id"),
        Int("tenant"),
        Int("call"),
        Text("tool_call_id"),
        Text("name"),
        Text("status"),
        Int("label"),
        Int("follows"),
        Int("node"),
        Int("needed"),
        Bytes("entry"),
        Text("detail"),
        Text("arguments"),
        Text("request"),
        Text("output"),
        Bytes("packed"),
    ],
    on_conflict: "(id) DO UPDATE SET status = excluded.status, follows = excluded.follows, node = excluded.node, \
        needed = excluded.needed, entry = excluded.entry, detail = excluded.detail, arguments = excluded.arguments, \
        request = excluded.request, output = excluded.output, packed = excluded.packed",
};

pub type InvocationRow = [Cell; INVOCATIONS.columns.len()];

/// The columns that [`read_record`] takes after the id.
pub const RECORD: &str = "tool_call_id, name, status, detail, arguments, request, output, packed";
/// The columns that [`read_entry`] takes.
pub const ENTRY: &str = "id, tool_call_id, name, status, detail, arguments, request, output, packed, follows, entry";

/// The row of an invocation that has no entry.
pub fn record_cells(tenant: Id, call: Id, mut record: Record) -> InvocationRow {
    let packed = packing::pack(&mut record.detail);
    let detail_text = json::text(&record.detail);
    let Record { id, tool_call_id, name, status, detail } = record;
    let arguments = detail.arguments.map(|raw| String::from(Box::<str>::from(raw)));
    [
        id.into(),
        tenant.into(),
        call.into(),
        tool_call_id.into(),
        name.into(),
        status.as_str().to_owned().into(),
        Cell::Null,
        Cell::Null,
        Cell::Null,
        Cell::Null,
        Cell::Null,
        detail_text.into(),
        arguments.into(),
        detail.request.into(),
        detail.output.into(),
        packed.into(),
    ]
}

/// The row of an entry. Without a `sealer`, only the log's part is kept.
pub fn entry_cells(tenant: Id, call: Id, entry: &Entry, sealer: Option<&Sealer>) -> InvocationRow {
    let mut cells = record_cells(tenant, call, entry.record.clone());
    let [.., label, follows, node, needed, sealed, _, _, _, _, _] = &mut cells;
    *follows = entry.follows.into();
    if let Some(sealer) = sealer {
        *label = entry.label.map(|label| label.0).into();
        *node = entry.open_on().into();
        *needed = i64::from(entry.is_needed()).into();
        *sealed = sealer.seal(entry.id().0, entry).into();
    }
    cells
}

pub fn read_record(id: i64, row: &mut Row) -> Result<Record> {
    let (tool_call_id, name, status) = (row.maybe_text(), row.text()?, row.word()?);
    let mut record = Record { id: Id(id), tool_call_id, name, status, detail: row.json()? };
    record.detail.arguments = row.maybe_text().map(RawValue::from_string).transpose()?;
    record.detail.request = row.maybe_text();
    record.detail.output = row.maybe_text();
    if let Some(packed) = row.maybe_bytes() {
        packing::unpack(&packed, &mut record.detail)?;
    }
    Ok(record)
}

pub fn read_entry(row: &mut Row, sealer: &Sealer) -> Result<Entry> {
    let id = row.int()?;
    let (record, follows) = (read_record(id, row)?, row.maybe_int().map(Id));
    Ok(match row.maybe_bytes() {
        Some(sealed) => Entry { record, ..sealer.open(id, sealed)? },
        None => Entry::from_log(record, follows),
    })
}
