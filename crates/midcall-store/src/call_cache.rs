//! The calls in use, for a process that is its store's only writer.
//!
//! There are two generations. When the young one is full the old one is dropped, so memory is bounded and a call that
//! is still in use is never far away.

use std::sync::Arc;

use foldhash::HashMap;
use midcall_core::call::Call;
use midcall_core::id::Id;
use parking_lot::Mutex;

const GENERATION_BYTES: usize = 16 << 20;

type Generation = HashMap<(Id, String), (Arc<Call>, usize)>;

#[derive(Default)]
pub struct CallCache(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: Generation,
    old: Generation,
    young_bytes: usize,
}

impl Generations {
    fn put(&mut self, key: (Id, String), call: Arc<Call>, size: usize) {
        if self.young_bytes > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += size;
        self.young.insert(key, (call, size));
    }

    fn remove(&mut self, key: &(Id, String)) {
        self.young_bytes -= self.young.remove(key).map_or(0, |(_, size)| size);
        self.old.remove(key);
    }
}

impl CallCache {
    pub fn get(&self, tenant: Id, id: &str) -> Option<Arc<Call>> {
        let (mut generations, key) = (self.0.lock(), (tenant, id.to_owned()));
        if let Some((call, _)) = generations.young.get(&key) {
            return Some(call.clone());
        }
        let (call, size) = generations.old.remove(&key)?;
        generations.put(key, call.clone(), size);
        Some(call)
    }

    pub fn put(&self, tenant: Id, call: Arc<Call>, size: usize) {
        let (mut generations, key) = (self.0.lock(), (tenant, call.record.id.clone()));
        generations.remove(&key);
        if call.record.ended_at.is_none() {
            generations.put(key, call, size);
        }
    }

    pub fn remove(&self, tenant: Id, id: String) {
        self.0.lock().remove(&(tenant, id));
    }
}
