//! A budget for the bytes of answers that a node holds.
//!
//! A body that finds no room is not read until there is some, so its bytes wait at the endpoint. Bodies cannot
//! deadlock: one whose length is unknown takes room bit by bit only while a whole body's worth stays
//! free, and otherwise waits for all that it could need.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use midcall_core::response::MAX_BODY_BYTES;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

/// A body up to this size needs no room, so ordinary answers never wait behind large ones.
pub const SMALL_BODY: usize = 64 << 10;
/// The largest frame of HTTP/2 by default. Smaller pieces come from a sender that is slower than this reader.
const LARGE_PIECE: usize = 16 << 10;

/// Room for bodies: a node's, or a share of it. The default has no limit.
#[derive(Clone, Default)]
pub struct Room {
    /// A body needs room in each. The share comes before the whole.
    limits: Vec<Arc<Semaphore>>,
    bytes: usize,
    /// Large bodies take one piece at a time between them, so that many delay other tasks no more than one does.
    turn: Arc<Mutex<()>>,
    /// One body at a time is decoded on another thread.
    decoding: Arc<Mutex<()>>,
}

impl Room {
    /// Room for this many bytes, and never for fewer than the largest body has.
    pub fn new(bytes: usize) -> Self {
        Self::default().part(bytes)
    }

    /// A share for one tenant, which can take at most half.
    pub fn share(&self) -> Self {
        self.part(self.bytes / 2)
    }

    fn part(&self, bytes: usize) -> Self {
        let bytes = bytes.clamp(MAX_BODY_BYTES, Semaphore::MAX_PERMITS);
        let own = Arc::new(Semaphore::new(bytes));
        Self {
            limits: [own].into_iter().chain(self.limits.iter().cloned()).collect(),
            bytes,
            turn: Arc::default(),
            decoding: Arc::default(),
        }
    }
}

/// A body as it is read, up to a limit. It holds its room until the last copy of its bytes is dropped.
pub struct BodyBuffer<'a> {
    room: &'a Room,
    limit: usize,
    held: ReservedBytes,
    /// How many bytes it has room for.
    reserved: usize,
    overflowed: bool,
    has_waited: bool,
}

/// A body's bytes, with the permits for the room that they take.
#[derive(Default)]
struct ReservedBytes {
    bytes: Vec<u8>,
    permits: Vec<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl<'a> BodyBuffer<'a> {
    /// An empty buffer that draws on this room, and takes [`MAX_BODY_BYTES`].
    pub fn new(room: &'a Room) -> Self {
        Self::with_limit(room, MAX_BODY_BYTES)
    }

    pub(crate) fn with_limit(room: &'a Room, limit: usize) -> Self {
        Self { room, limit, held: ReservedBytes::default(), reserved: 0, overflowed: false, has_waited: false }
    }

    /// Whether it had to wait for room. If so, a late body is not the endpoint's fault.
    pub fn has_waited(&self) -> bool {
        self.has_waited
    }

    pub(crate) fn overflowed(&self) -> bool {
        self.overflowed
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.held.bytes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.held.bytes.is_empty()
    }

    /// Makes room for a body whose length is known.
    pub(crate) async fn expect(&mut self, length: u64) {
        let length = length.min(self.limit as u64) as usize;
        if length > self.reserved.max(SMALL_BODY) {
            self.wait_for(length).await;
        }
    }

    pub(crate) async fn push(&mut self, data: &[u8]) {
        let kept = &data[..data.len().min(self.limit - self.held.bytes.len())];
        let needed = self.held.bytes.len() + kept.len();
        if needed > self.reserved.max(SMALL_BODY) {
            let doubled = (2 * needed).min(self.limit);
            if !self.take_now(doubled, self.limit) {
                self.wait_for(self.limit).await;
            }
        }
        self.overflowed |= kept.len() < data.len();
        self.held.bytes.extend_from_slice(kept);
        if needed > SMALL_BODY && data.len() >= LARGE_PIECE {
            let _turn = self.room.turn.lock().await;
            // This also has the runtime look at its sockets, which it seldom does while tasks are ready.
            tokio::task::yield_now().await;
        }
    }

    /// Replaces what has been read by what `decode` makes of it, given the limit, on another thread. It must have room for any body.
    pub(crate) async fn decode_with(&mut self, decode: fn(&[u8], usize) -> io::Result<Vec<u8>>) -> io::Result<()> {
        let turn = self.room.decoding.clone().lock_owned().await;
        let mut held = std::mem::take(&mut self.held);
        let limit = self.limit;
        let decoding = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            held.bytes = decode(&held.bytes, limit)?;
            io::Result::Ok(held)
        });
        self.held = decoding.await??;
        self.overflowed |= self.held.bytes.len() > self.limit;
        self.held.bytes.truncate(self.limit);
        Ok(())
    }

    pub(crate) fn finish(&mut self) -> Bytes {
        let held = std::mem::take(&mut self.held);
        if held.permits.is_empty() { held.bytes.into() } else { Bytes::from_owner(held) }
    }

    /// Grows to `total`, if `spare` bytes would still be free.
    fn take_now(&mut self, total: usize, spare: usize) -> bool {
        let more = total - self.reserved;
        let take =
            |limit: &Arc<Semaphore>| limit.clone().try_acquire_many_owned((more + spare) as u32).ok()?.split(more);
        let Some(permits) = self.room.limits.iter().map(take).collect::<Option<Vec<_>>>() else { return false };
        self.held.permits.extend(permits);
        self.grow_to(total);
        true
    }

    /// `total` must be all that the body can need.
    async fn wait_for(&mut self, total: usize) {
        if self.take_now(total, 0) {
            return;
        }
        self.has_waited = true;
        for limit in &self.room.limits {
            self.held.permits.extend(limit.clone().acquire_many_owned((total - self.reserved) as u32).await);
        }
        self.grow_to(total);
    }

    fn grow_to(&mut self, total: usize) {
        self.held.bytes.reserve_exact(total - self.held.bytes.len());
        self.reserved = total;
    }
}
