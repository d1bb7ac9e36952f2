//! The demo's clinic: a real HTTP server that checks signatures and does nothing to spot a repeated booking.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use midcall_core::verify::Verification;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::broadcast;

use crate::api::{Reply, reply};
use crate::receiver::{Received, refusal};

const TIMES: [&str; 3] = ["09:00", "11:30", "15:00"];
const SEARCHING: Duration = Duration::from_millis(30);
const BOOKING: Duration = Duration::from_millis(300);

/// A request that the clinic got, and what it made of the signatures.
pub struct Arrival {
    pub request: Received,
    pub verdict: Verification,
}

/// The clinic's server.
pub struct Clinic {
    pub secret: String,
    /// The slots that are taken.
    pub bookings: Mutex<Vec<String>>,
    /// Each request, as it comes.
    pub arrivals: broadcast::Sender<Arc<Arrival>>,
    /// Makes the next search fail, or the next text go unanswered.
    pub fails_next: AtomicBool,
}

impl Clinic {
    pub fn new() -> Self {
        let secret = midcall_engine::random_uuid().to_string();
        let (arrivals, _) = broadcast::channel(16);
        Self { secret, bookings: Mutex::default(), arrivals, fails_next: false.into() }
    }

    /// None drops the connection.
    pub async fn answer(self: Arc<Self>, request: Received) -> Option<Reply> {
        let verdict = request.verify(&self.secret);
        let arrival = Arc::new(Arrival { request, verdict });
        let _ = self.arrivals.send(arrival.clone());
        let Arrival { request, verdict } = &*arrival;
        let arguments: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let take_failure = || self.fails_next.swap(false, Ordering::Relaxed);
        let answer = match request.target.as_str() {
            _ if !verdict.is_good() => return Some(refusal(StatusCode::UNAUTHORIZED, "bad signature")),
            "/appointments/search" => {
                tokio::time::sleep(SEARCHING).await;
                if take_failure() {
                    return Some(refusal(StatusCode::SERVICE_UNAVAILABLE, "the diary is restarting"));
                }
                self.search(arguments["date"].as_str().unwrap_or_default())
            }
            "/appointments/book" => {
                tokio::time::sleep(BOOKING).await;
                self.book(arguments["slot"].as_str().unwrap_or_default())
            }
            "/texts" => {
                if take_failure() {
                    return None;
                }
                json!({"ok": true})
            }
            "/events" => json!({"ok": true}),
            _ => return Some(refusal(StatusCode::NOT_FOUND, "no such route")),
        };
        Some(reply::json(StatusCode::OK, &answer))
    }

    fn search(&self, date: &str) -> Value {
        let bookings = self.bookings.lock();
        let slots = TIMES.iter().map(|time| format!("{date}T{time}")).filter(|slot| !bookings.contains(slot));
        json!({"slots": slots.collect::<Vec<_>>()})
    }

    fn book(&self, slot: &str) -> Value {
        let mut bookings = self.bookings.lock();
        bookings.push(slot.to_owned());
        json!({"booking": {"number": format!("A{}", bookings.len())}})
    }
}
