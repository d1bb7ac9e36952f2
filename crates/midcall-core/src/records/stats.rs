//! Latency histograms that are small enough to store for every tool and every few minutes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::id::Time;
use crate::log::Record;
use crate::outcome::{Code, Status};

pub const SLOT_MS: i64 = 5 * 60_000;
const BUCKETS_A_DOUBLING: f64 = 4.0;
const SHORTEST_MS: f64 = 0.1;

/// The bucket of what has no latency to speak of.
const UNTIMED: i64 = -1;

/// What one invocation adds to its tool's figures.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub name: String,
    pub slot: i64,
    pub bucket: i64,
    pub count: i64,
    pub errors: i64,
}

impl Tally {
    /// For an invocation that has just ended.
    pub fn of(record: &Record) -> Option<Self> {
        let code = record.detail.error.as_ref().map(|failure| failure.code);
        // Asking the caller is no failure, and the use is counted when it is confirmed.
        if code == Some(Code::NeedsConfirmation) {
            return None;
        }
        let has_no_true_time = matches!(
            code,
            Some(Code::ConnectFailed | Code::BlockedAddress | Code::AuthFailed | Code::Cancelled | Code::Interrupted)
        );
        let was_attempted = !record.detail.attempts.is_empty();
        let ran_its_steps = record.status == Status::Ok && !record.detail.prefetched;
        let is_timed = (was_attempted || ran_its_steps) && !has_no_true_time;
        let bucket = if is_timed { bucket(record.detail.micros) } else { UNTIMED };
        Some(Self { bucket, count: 1, errors: record.status.is_failure().into(), ..Self::empty(record)? })
    }

    /// For one that was counted with another status, and has been settled since.
    pub fn correction(record: &Record, counted_as: Status) -> Option<Self> {
        let errors = i64::from(record.status.is_failure()) - i64::from(counted_as.is_failure());
        Some(Self { errors, ..Self::empty(record).filter(|_| errors != 0)? })
    }

    /// None for a replay, and for a name that is no tool's, with which a model could fill the statistics.
    fn empty(record: &Record) -> Option<Self> {
        let is_a_use = record.detail.effect.is_some() && record.detail.replay_of.is_none();
        let slot = record.id.time().0 / SLOT_MS;
        is_a_use.then(|| Self { name: record.name.clone(), slot, bucket: UNTIMED, count: 0, errors: 0 })
    }
}

fn bucket(micros: u64) -> i64 {
    ((crate::log::milliseconds(micros).max(SHORTEST_MS) / SHORTEST_MS).log2() * BUCKETS_A_DOUBLING).round() as i64
}

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    counts: BTreeMap<i64, i64>,
    errors: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Summary {
    pub count: i64,
    pub errors: i64,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ToolStats {
    pub name: String,
    #[serde(flatten)]
    pub total: Summary,
    pub series: Vec<Summary>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Stats {
    pub step_minutes: i64,
    pub starts: Vec<Time>,
    pub tools: Vec<ToolStats>,
}

impl Histogram {
    pub fn add(&mut self, bucket: i64, count: i64, errors: i64) {
        *self.counts.entry(bucket).or_default() += count;
        self.errors += errors;
    }

    pub fn summary(&self) -> Summary {
        let count = self.counts.values().sum();
        let timed = self.counts.range(UNTIMED + 1..);
        let timed_count: i64 = timed.clone().map(|(_, here)| here).sum();
        let percentile = |share: f64| {
            let mut below = 0;
            let (bucket, _) = timed.clone().find(|(_, here)| {
                below += **here;
                below as f64 >= share * timed_count as f64
            })?;
            Some((SHORTEST_MS * (*bucket as f64 / BUCKETS_A_DOUBLING).exp2() * 100.0).round() / 100.0)
        };
        // A correction can outlive the count that it corrects, if that died with its node.
        Summary { count, errors: self.errors.max(0), p50_ms: percentile(0.5), p95_ms: percentile(0.95) }
    }
}
