//! Many successful reads of one tool, as one row.
//!
//! A row of its own costs an invocation a page of the index by call, and its text is mostly that of the one before.
//! A bundle is indexed once and compressed as a whole. Its invocations all began in one [`Period`].

use midcall_core::id::{Id, InvocationId};
use midcall_core::json;
use midcall_core::log::{Detail, Record};
use midcall_core::outcome::Status;
use serde_json::value::RawValue;

use super::packing;
use crate::{Result, StoreError};

/// Reading or erasing one invocation unpacks this much.
const MOST_BYTES: usize = 128 << 10;
/// PostgreSQL keeps the list of this many within a page.
const MOST_MEMBERS: usize = 256;
const MEMBER_BYTES: usize = 20;
/// No UTF-8 text has either byte. This one ends a field.
const END: u8 = 0xFF;
const ABSENT: &[u8] = &[0xFE];

/// About a second's worth of ids, by the lowest. This is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period(pub i64);

impl Period {
    pub const LENGTH: i64 = 1 << 32;

    pub fn of(id: InvocationId) -> Self {
        Self(id.0 - id.0.rem_euclid(Self::LENGTH))
    }

    pub fn last(self) -> i64 {
        self.0 + (Self::LENGTH - 1)
    }
}

/// An invocation in a bundle.
#[derive(Clone, Copy)]
pub struct Member {
    pub id: InvocationId,
    pub call: Id,
    /// The offset after its record.
    end: u32,
}

impl Member {
    /// Reads a bundle's stored list.
    pub fn list(stored: &[u8]) -> impl Iterator<Item = Self> {
        stored.chunks_exact(MEMBER_BYTES).filter_map(|member| {
            let (id, rest) = member.split_first_chunk()?;
            let (call, end) = rest.split_first_chunk()?;
            let end = u32::from_le_bytes(end.try_into().ok()?);
            Some(Self { id: Id(i64::from_le_bytes(*id)), call: Id(i64::from_le_bytes(*call)), end })
        })
    }

    /// What a stored list contains, if it has a member of this call.
    pub fn mark_of(call: Id) -> Vec<u8> {
        call.0.to_le_bytes().to_vec()
    }
}

#[derive(Default)]
pub struct Bundle {
    members: Vec<Member>,
    records: Vec<u8>,
}

impl Bundle {
    /// Whether a record can be in one. Those that a search by status finds, and replays, cannot.
    pub fn takes(record: &Record) -> bool {
        record.status == Status::Ok && record.detail.replay_of.is_none()
    }

    pub fn empty() -> Self {
        Self { members: Vec::with_capacity(MOST_MEMBERS), records: Vec::with_capacity(MOST_BYTES) }
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.members.len() < MOST_MEMBERS && self.records.len() + bytes <= MOST_BYTES
    }

    /// The long texts stand beside the detail's JSON, so that they need not be escaped.
    pub fn push(&mut self, call: Id, record: &mut Record) {
        let response = record.detail.response.take();
        let Record { id, tool_call_id, detail, .. } = record;
        let arguments = detail.arguments.as_deref().map(RawValue::get);
        let (request, output) = (detail.request.as_deref(), detail.output.as_deref());
        for text in [tool_call_id.as_deref(), arguments, request, output, response.as_deref()] {
            self.records.extend_from_slice(text.map_or(ABSENT, str::as_bytes));
            self.records.push(END);
        }
        json::write(&mut self.records, detail);
        self.members.push(Member { id: *id, call, end: self.records.len() as u32 });
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    fn each(&self) -> impl Iterator<Item = (Member, &[u8])> {
        let starts = std::iter::once(0).chain(self.members.iter().map(|member| member.end as usize));
        let members = self.members.iter().zip(starts);
        members.map(|(member, start)| (*member, self.records.get(start..member.end as usize).unwrap_or_default()))
    }

    /// The call's invocations that bear this id.
    pub fn bearers(&self, call: Id, tool_call_id: &str) -> impl Iterator<Item = InvocationId> {
        let bears_it = |record: &[u8]| record.split(|byte| *byte == END).next() == Some(tool_call_id.as_bytes());
        self.each().filter(move |(member, record)| member.call == call && bears_it(record)).map(|(member, _)| member.id)
    }

    /// `name` is that of the bundle's tool.
    pub fn record(&self, id: InvocationId, name: &str) -> Result<Option<Record>> {
        let Some((_, record)) = self.each().find(|(member, _)| member.id == id) else { return Ok(None) };
        let text = |field: &[u8]| (field != ABSENT).then(|| json::utf8(field).into_owned());
        let fields: Vec<_> = record.split(|byte| *byte == END).map(text).collect();
        let Ok([tool_call_id, arguments, request, output, response, Some(detail)]) = <[_; 6]>::try_from(fields) else {
            return Err(StoreError::Corrupt("a record in a bundle has the wrong fields".into()));
        };
        let arguments = arguments.map(RawValue::from_string).transpose()?;
        let detail = Detail { arguments, request, output, response, ..serde_json::from_str(&detail)? };
        Ok(Some(Record { id, tool_call_id, name: name.to_owned(), status: Status::Ok, detail }))
    }

    /// With only the invocations of the calls that are `kept`.
    pub fn keeping(&self, kept: impl Fn(Id) -> bool) -> Self {
        let mut rest = Self::default();
        for (member, record) in self.each().filter(|(member, _)| kept(member.call)) {
            rest.records.extend_from_slice(record);
            rest.members.push(Member { end: rest.records.len() as u32, ..member });
        }
        rest
    }

    /// The columns `members` and `records`. None if it has no member.
    pub fn pack(&self) -> Option<[Vec<u8>; 2]> {
        let mut list = Vec::with_capacity(self.members.len() * MEMBER_BYTES);
        for Member { id, call, end } in &self.members {
            list.extend(id.0.to_le_bytes());
            list.extend(call.0.to_le_bytes());
            list.extend(end.to_le_bytes());
        }
        (!list.is_empty()).then(|| [list, packing::compress(&self.records)])
    }

    pub fn unpack(members: &[u8], records: &[u8]) -> Result<Self> {
        Ok(Self { members: Member::list(members).collect(), records: packing::decompress(records)? })
    }
}
