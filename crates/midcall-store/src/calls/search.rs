//! Finding calls. `from_number` and `to_number` match whole numbers only, since erasure relies on them.

use std::collections::BTreeSet;
use std::ops::Range;

use midcall_core::call::{CallRecord, CallState};
use midcall_core::id::Id;
use schemars::JsonSchema;
use serde::Deserialize;

use super::number::{self, Number};
use crate::Result;
use crate::database::{Row, Transaction, params};
use crate::page::{Page, Paging, Search};

/// Which calls to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct CallFilter {
    /// The call's id.
    pub id: Option<String>,
    /// A whole number, however it is written.
    pub from_number: Option<String>,
    /// A whole number, however it is written.
    pub to_number: Option<String>,
    /// Either number of the call, whole or by its last digits. It can match several people.
    pub phone: Option<String>,
    /// Only this agent's.
    pub agent: Option<String>,
}

/// A filter's number has no country code, and the tenant has calls with that number in several countries.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("there are calls with that number in more than one country; give it with its country code")]
pub struct AmbiguousNumber;

/// What a search finds, unless its number could be several people's.
pub type Found<T> = std::result::Result<Page<T>, AmbiguousNumber>;

const FROM: &str = "from_key";
const TO: &str = "to_key";

/// The keys that a whole number may be filed under in one column.
struct Whole {
    keys: BTreeSet<String>,
    is_ambiguous: bool,
}

/// The tenant's calls that fit the filter, newest first, each with its key and with what is sensitive masked.
pub fn find(tx: &mut Transaction, tenant: Id, filter: &CallFilter, paging: &Paging) -> Result<Found<(Id, CallRecord)>> {
    let mut whole_numbers = Vec::new();
    for (column, text) in [(FROM, &filter.from_number), (TO, &filter.to_number)] {
        let Some(text) = text else { continue };
        let Whole { keys, is_ambiguous } = whole(tx, tenant, column, text)?;
        if is_ambiguous {
            return Ok(Err(AmbiguousNumber));
        }
        whole_numbers.push((column, keys));
    }
    let mut either_number = Vec::new();
    if let Some(text) = &filter.phone {
        for column in [FROM, TO] {
            let keys = whole(tx, tenant, column, text)?.keys.into_iter().map(only).chain(number::ending_in(text));
            either_number.extend(keys.map(|keys| (column, keys)));
        }
    }

    // The tenant comes first, so that it is `?1` below.
    let mut search = Search::new("SELECT key, sealed FROM midcall_calls")
        .and("tenant =", &tenant)
        .and("id =", &filter.id)
        .and("agent =", &filter.agent);
    for (column, keys) in &whole_numbers {
        let marks: Vec<_> = keys.iter().map(|key| search.bind(key)).collect();
        search = search.and_only(Some(&format!("{column} IN ({})", marks.join(", "))));
    }
    if !either_number.is_empty() {
        let mut selects = Vec::new();
        for (column, keys) in &either_number {
            let (start, end) = (search.bind(&keys.start), search.bind(&keys.end));
            let condition = format!("tenant = ?1 AND {column} >= {start} AND {column} < {end}");
            selects.push(format!("SELECT key FROM midcall_calls WHERE {condition}"));
        }
        search = search.and_only(Some(&format!("key IN ({})", selects.join(" UNION ALL "))));
    }
    // For several keys, a database would sooner read every call in order than sort the few that match.
    let order = if whole_numbers.iter().any(|(_, keys)| keys.len() > 1) { "key + 0" } else { "key" };
    let sealer = &tx.shared.sealer;
    let read = |key: Id, mut row: Row| Ok((key, sealer.open::<CallState>(key.0, row.bytes()?)?.shown()));
    search.page(&mut **tx, order, paging, read).map(Ok)
}

/// The range that holds this key alone. No key has a control character, so none lies between the two.
fn only(key: String) -> Range<String> {
    let next = format!("{key}\u{1}");
    key..next
}

/// Those of a number's keys that are in use, or else its own.
fn whole(tx: &mut Transaction, tenant: Id, column: &str, text: &str) -> Result<Whole> {
    let own_key = || BTreeSet::from([number::key_of(text)]);
    let Some(typed) = Number::parse(text) else { return Ok(Whole { keys: own_key(), is_ambiguous: false }) };
    let mut with_country = BTreeSet::new();
    if !typed.has_country() {
        for keys in typed.in_any_country() {
            with_country.extend(keys_in_use(tx, tenant, column, keys)?.iter().filter_map(|key| Number::from_key(key)));
        }
    }
    let spellings: BTreeSet<_> = with_country.iter().chain([&typed]).flat_map(Number::spellings).collect();
    let mut keys = BTreeSet::new();
    for spelling in spellings {
        keys.extend(keys_in_use(tx, tenant, column, only(spelling))?);
    }
    Ok(Whole { keys: if keys.is_empty() { own_key() } else { keys }, is_ambiguous: with_country.len() > 1 })
}

/// Steps through the index one key at a time, so a number with many calls costs no more than one with few.
fn keys_in_use(tx: &mut Transaction, tenant: Id, column: &str, mut keys: Range<String>) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT {column} FROM midcall_calls WHERE tenant = ?1 AND {column} >= ?2 AND {column} < ?3 \
         ORDER BY {column} LIMIT 1"
    );
    let mut in_use = Vec::new();
    while !keys.is_empty()
        && let Some(mut row) = tx.one(&sql, params![tenant, keys.start, keys.end])?
    {
        let key = row.text()?;
        keys.start = only(key.clone()).end;
        in_use.push(key);
    }
    Ok(in_use)
}
