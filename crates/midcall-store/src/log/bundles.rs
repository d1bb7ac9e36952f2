//! Finding invocations in stored bundles, and erasing a call's.
//!
//! A search goes back one period at a time. It reads the lists of that period's bundles, and unpacks only those bundles
//! that it needs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use midcall_core::id::{Id, InvocationId};
use midcall_core::log::Record;

use super::bundle::{Bundle, Member, Period};
use crate::Result;
use crate::database::Column::{Bytes, Int, Text};
use crate::database::{Row, Table, Transaction, params};
use crate::page::Search;

/// A cancel waits while these bundles are unpacked.
const MOST_SEARCHED_FOR_A_BEARER: usize = 100;

pub const BUNDLES: Table = Table {
    name: "midcall_bundles",
    columns: &[Int("id"), Int("tenant"), Text("name"), Bytes("members"), Bytes("records")],
    on_conflict: "DO NOTHING",
};

pub const CALL_PERIODS: Table = Table {
    name: "midcall_call_periods",
    columns: &[Int("tenant"), Int("call"), Int("start")],
    on_conflict: "DO NOTHING",
};

/// Which of a tenant's bundled invocations are wanted.
#[derive(Clone, Copy)]
pub struct Bundled<'a> {
    pub tenant: Id,
    pub call: Option<Id>,
    pub name: Option<&'a str>,
    /// Only those with lower ids.
    pub below: Option<Id>,
}

/// Where an invocation was found.
pub struct Place {
    pub id: InvocationId,
    pub call: Id,
    bundle: i64,
}

impl Bundled<'_> {
    pub fn of_tenant(tenant: Id) -> Self {
        Self { tenant, call: None, name: None, below: None }
    }

    pub fn of_call(tenant: Id, call: Id) -> Self {
        Self { call: Some(call), ..Self::of_tenant(tenant) }
    }

    /// At most this many, newest first.
    pub fn newest(&self, tx: &mut Transaction, most: usize) -> Result<Vec<Place>> {
        let (mut places, mut up_to) = (Vec::new(), self.below.map_or(i64::MAX, |below| below.0));
        while places.len() < most
            && let Some(period) = self.latest_period(tx, up_to)?
        {
            places.extend(self.in_period(tx, period)?);
            up_to = period.0 - 1;
        }
        places.sort_unstable_by_key(|place| Reverse(place.id));
        places.truncate(most);
        Ok(places)
    }

    pub fn find(&self, tx: &mut Transaction, id: InvocationId) -> Result<Option<Place>> {
        Ok(self.in_period(tx, Period::of(id))?.into_iter().find(|place| place.id == id))
    }

    /// The latest that may have any, of those that begin at or before this id.
    fn latest_period(&self, tx: &mut Transaction, up_to: i64) -> Result<Option<Period>> {
        let last = Period::of(Id(up_to)).last();
        let (table, key) = if self.call.is_some() { (CALL_PERIODS.name, "start") } else { (BUNDLES.name, "id") };
        let name = self.name.filter(|_| self.call.is_none());
        let search = Search::new(&format!("SELECT {key} FROM {table}")).and("tenant =", &self.tenant);
        let search = search.and("call =", &self.call).and("name =", &name).and(&format!("{key} <="), &last);
        let latest = search.rows(&mut **tx, &format!("ORDER BY {key} DESC LIMIT 1"))?.pop();
        latest.map(|mut row| row.id().map(Period::of)).transpose()
    }

    fn in_period(&self, tx: &mut Transaction, period: Period) -> Result<Vec<Place>> {
        let is_wanted = |member: &Member| {
            self.call.is_none_or(|call| member.call == call) && self.below.is_none_or(|below| member.id.0 < below.0)
        };
        let mut places = Vec::new();
        for mut row in self.bundles(tx, period, "id, members", "")? {
            let (bundle, members) = (row.int()?, row.bytes()?);
            places.extend(Member::list(&members).filter(is_wanted).map(|Member { id, call, .. }| Place {
                id,
                call,
                bundle,
            }));
        }
        Ok(places)
    }

    /// Those of the period that may have any. `rest` ends the statement.
    fn bundles(&self, tx: &mut Transaction, period: Period, columns: &str, rest: &str) -> Result<Vec<Row>> {
        let (last, mark) = (period.last(), self.call.map(Member::mark_of));
        let search = Search::new(&format!("SELECT {columns} FROM midcall_bundles")).and("tenant =", &self.tenant);
        let mut search = search.and("name =", &self.name).and("id >=", &period.0).and("id <=", &last);
        let has_call = mark.as_ref().map(|mark| match search.bind(mark) {
            mark if tx.shared.is_clustered => format!("position({mark} IN members) > 0"),
            mark => format!("instr(members, {mark}) > 0"),
        });
        search.and_only(has_call.as_deref()).rows(&mut **tx, rest)
    }
}

/// What one call has in bundles.
#[derive(Default)]
pub struct Summary {
    pub count: usize,
    /// Newest first.
    pub latest: Vec<Place>,
}

/// One for each of the calls, with at most `most_latest` places. A period is read once, however many of them it has.
pub fn summaries(tx: &mut Transaction, tenant: Id, calls: &[Id], most_latest: usize) -> Result<BTreeMap<Id, Summary>> {
    let (mut summaries, mut calls_in) = (BTreeMap::<_, Summary>::new(), BTreeMap::<_, Vec<_>>::new());
    for call in calls {
        let sql = "SELECT start FROM midcall_call_periods WHERE tenant = ?1 AND call = ?2";
        for mut row in tx.query(sql, params![tenant, call])? {
            calls_in.entry(Period(row.int()?)).or_default().push(*call);
        }
        summaries.insert(*call, Summary::default());
    }
    for (period, calls) in calls_in.into_iter().rev() {
        let wanted = if let [call] = calls[..] { Bundled::of_call(tenant, call) } else { Bundled::of_tenant(tenant) };
        let mut places = wanted.in_period(tx, period)?;
        places.retain(|place| summaries.contains_key(&place.call));
        places.sort_unstable_by_key(|place| Reverse(place.id));
        for place in places {
            let summary = summaries.entry(place.call).or_default();
            summary.count += 1;
            if summary.latest.len() < most_latest {
                summary.latest.push(place);
            }
        }
    }
    Ok(summaries)
}

/// The latest of the call's bundled invocations to bear this id, among its last `most`.
pub fn latest_bearer(
    tx: &mut Transaction,
    tenant: Id,
    call: Id,
    id: &str,
    most: usize,
) -> Result<Option<InvocationId>> {
    let places = Bundled::of_call(tenant, call).newest(tx, most)?;
    let bundles: BTreeSet<_> = places.iter().map(|place| place.bundle).collect();
    let mut latest = None;
    for bundle in bundles.into_iter().rev().take(MOST_SEARCHED_FOR_A_BEARER) {
        latest = latest.max(load(tx, bundle)?.and_then(|(_, bundle)| bundle.bearers(call, id).max()));
    }
    Ok(latest)
}

/// The records at these places, each with its call, in no order. Any that have been deleted since are left out.
pub fn records(tx: &mut Transaction, places: &[Place]) -> Result<Vec<(Id, Record)>> {
    let mut by_bundle = BTreeMap::<_, Vec<_>>::new();
    places.iter().for_each(|place| by_bundle.entry(place.bundle).or_default().push(place));
    let mut records = Vec::with_capacity(places.len());
    for (id, places) in by_bundle {
        let Some((name, bundle)) = load(tx, id)? else { continue };
        for place in places {
            records.extend(bundle.record(place.id, &name)?.map(|record| (place.call, record)));
        }
    }
    Ok(records)
}

/// With its tool's name.
fn load(tx: &mut Transaction, id: i64) -> Result<Option<(String, Bundle)>> {
    let row = tx.one("SELECT name, members, records FROM midcall_bundles WHERE id = ?1", params![id])?;
    row.map(|mut row| Ok((row.text()?, Bundle::unpack(&row.bytes()?, &row.bytes()?)?))).transpose()
}

/// Rewrites the bundles of one of the call's periods without it. False if it has none left.
pub fn erase_a_period(tx: &mut Transaction, tenant: Id, call: Id) -> Result<bool> {
    // Waits for a batch that is adding to the call's periods, and holds off the next.
    tx.one("SELECT key FROM midcall_calls WHERE key = ?1 /*pg FOR UPDATE*/", params![call])?;
    let wanted = Bundled::of_call(tenant, call);
    let Some(period) = wanted.latest_period(tx, i64::MAX)? else { return Ok(false) };
    let sql = "DELETE FROM midcall_call_periods WHERE tenant = ?1 AND call = ?2 AND start = ?3";
    tx.execute(sql, params![tenant, call, period.0])?;
    // Another call's erasure must not put back what this one takes out.
    for mut row in wanted.bundles(tx, period, "id", "ORDER BY id DESC /*pg FOR UPDATE*/")? {
        let id = row.int()?;
        match load(tx, id)?.and_then(|(_, bundle)| bundle.keeping(|other| other != call).pack()) {
            Some([members, records]) => {
                let sql = "UPDATE midcall_bundles SET members = ?2, records = ?3 WHERE id = ?1";
                tx.execute(sql, params![id, members, records])?;
            }
            None => tx.execute("DELETE FROM midcall_bundles WHERE id = ?1", params![id])?,
        }
    }
    Ok(true)
}
