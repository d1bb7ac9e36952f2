//! A clinic's diary that does whatever it is asked, as often as it is asked.

use std::collections::HashMap;

use midcall_store::now;
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::Clinic;
use crate::endpoint::Request;

pub const OFFERED_SLOTS: [u64; 8] = [1, 2, 3, 4, 5, 6, 7, 8];
pub const RIGHT_CODE: u64 = 7;

pub struct Booking {
    pub patient: String,
    pub slot: u64,
    pub reason: Value,
    pub stands: bool,
    made: Value,
}

/// Something that the diary did.
pub struct Deed {
    pub tool: String,
    pub patient: String,
    pub arguments: Value,
    /// Which of the runtime's requests led to it, from the `traceparent`.
    pub sending: usize,
    pub idempotency_key: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Answered,
    Refused,
    /// It takes effect, and the connection closes.
    AnswerLost,
    /// It takes no effect, and the connection closes.
    RequestLost,
}

impl Fate {
    pub fn draw(clinic: Clinic, random: &mut StdRng) -> Self {
        // A sequence is at its hardest when it is half done.
        match random.random_range(0..if clinic.favours_sequences { 16 } else { 25 }) {
            0 | 1 => Self::Refused,
            2 => Self::AnswerLost,
            3 => Self::RequestLost,
            _ => Self::Answered,
        }
    }
}

#[derive(Default)]
pub struct Diary {
    /// A booking's number is [`FIRST_NUMBER`] past its index.
    bookings: Vec<Booking>,
    pub deeds: Vec<Deed>,
    /// Whether any answer has been lost, so that midcall may have cause for doubt.
    pub has_lost_one: bool,
    /// For the key of each action that was lost on its way, the first of the runtime's requests that led to it.
    pub lost_sendings: HashMap<String, usize>,
}

/// Far from any slot, which an undo's value could be mistaken for.
const FIRST_NUMBER: u64 = 1000;

pub fn is_action(request: &Request) -> bool {
    ["/book/", "/cancel/", "/note/", "/remind/"].iter().any(|path| request.path.starts_with(path))
}

fn sending_of(request: &Request) -> usize {
    request.traceparent.as_ref().unwrap().parse().unwrap()
}

impl Diary {
    pub fn booking(&self, number: &Value) -> Option<&Booking> {
        self.bookings.get(number.as_u64()?.checked_sub(FIRST_NUMBER)? as usize)
    }

    /// The numbers of a patient's bookings, cancelled ones too.
    pub fn numbers_of(&self, patient: &str) -> Vec<u64> {
        let numbered = (FIRST_NUMBER..).zip(&self.bookings);
        numbered.filter(|(_, booking)| booking.patient == patient).map(|(number, _)| number).collect()
    }

    pub fn standing(&self, patient: &str, slot: u64) -> usize {
        self.bookings
            .iter()
            .filter(|booking| booking.stands && booking.patient == patient && booking.slot == slot)
            .count()
    }

    pub fn serve(&mut self, request: Request, fate: Fate) {
        self.has_lost_one |= matches!(fate, Fate::AnswerLost | Fate::RequestLost);
        match fate {
            Fate::Answered => {
                let answer = self.act(&request);
                request.answer(200, answer);
            }
            Fate::Refused => request.answer(422, json!({"error": "not now"})),
            Fate::AnswerLost => drop(self.act(&request)),
            Fate::RequestLost if is_action(&request) => {
                self.lost_sendings.entry(request.key.clone()).or_insert(sending_of(&request));
            }
            Fate::RequestLost => {}
        }
    }

    fn act(&mut self, request: &Request) -> Value {
        let (tool, patient) = request.path[1..].split_once('/').unwrap();
        let arguments: Value = serde_json::from_str(&request.body).unwrap();
        let answer = match tool {
            "find" => json!({"patient": arguments["name"]}),
            "verify" => json!({"wrong": arguments["code"] != RIGHT_CODE}),
            "slots" => json!({"slots": OFFERED_SLOTS}),
            "list" => json!({"bookings": self.list(patient)}),
            "book" => {
                let (slot, reason) = (arguments["slot"].as_u64().unwrap(), arguments["reason"].clone());
                self.bookings.push(Booking { patient: patient.into(), slot, reason, stands: true, made: json!(now()) });
                json!({"number": FIRST_NUMBER + self.bookings.len() as u64 - 1})
            }
            "cancel" => {
                self.bookings[(arguments["number"].as_u64().unwrap() - FIRST_NUMBER) as usize].stands = false;
                json!({"cancelled": true})
            }
            _ => json!({"noted": true}),
        };
        if is_action(request) {
            let sending = sending_of(request);
            let idempotency_key = request.key.clone();
            self.deeds.push(Deed { tool: tool.into(), patient: patient.into(), arguments, sending, idempotency_key });
        }
        answer
    }

    fn list(&self, patient: &str) -> Vec<Value> {
        let numbered = (FIRST_NUMBER..).zip(&self.bookings);
        let standing = numbered.filter(|(_, booking)| booking.stands && booking.patient == patient);
        standing
            .map(|(number, booking)| json!({"number": number, "slot": booking.slot, "made": booking.made}))
            .collect()
    }
}
