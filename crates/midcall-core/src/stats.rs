//! Latency histograms that are small enough to store for every tool and every few minutes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::id::Time;

pub const SLOT_MS: i64 = 5 * 60_000;
const BUCKETS_A_DOUBLING: f64 = 4.0;
const SHORTEST_MS: f64 = 0.1;

pub fn bucket(micros: u64) -> i64 {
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
        let percentile = |share: f64| {
            let mut below = 0;
            let (bucket, _) = self.counts.iter().find(|(_, here)| {
                below += **here;
                below as f64 >= share * count as f64
            })?;
            Some((SHORTEST_MS * (*bucket as f64 / BUCKETS_A_DOUBLING).exp2() * 100.0).round() / 100.0)
        };
        Summary { count, errors: self.errors, p50_ms: percentile(0.5), p95_ms: percentile(0.95) }
    }
}
