//! A model that does what real ones do: corrects itself, repeats itself, reuses ids and invents slots.

use midcall_engine::{Status, ToolResult};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::diary::{Diary, OFFERED_SLOTS, RIGHT_CODE};
use crate::rig::output;

const INVENTED_SLOT: u64 = 9;
const REASONS: [&str; 3] = ["check-up", "check-up", "pain"];

/// One tool call of the model's. A retry sends the same again.
#[derive(Clone, Debug)]
pub struct Wish {
    /// Counts the conversation's wishes.
    pub number: usize,
    pub tool: &'static str,
    pub arguments: Value,
    pub id: String,
    pub turn: u32,
    /// Whom the model means it for.
    pub patient: String,
}

pub struct Model {
    /// Two people who share the phone.
    patients: [String; 2],
    uses_guards: bool,
    /// None when it cannot know whom the call is about.
    patient: Option<String>,
    turn: u32,
    wishes: usize,
    /// What it will ask for again in the next turn: it never saw the result, or was told to confirm.
    again: Vec<Wish>,
}

impl Model {
    pub fn new(seed: u64, uses_guards: bool) -> Self {
        let patients = [format!("ann{seed}"), format!("bob{seed}")];
        Self { patients, uses_guards, patient: None, turn: 0, wishes: 0, again: Vec::new() }
    }

    /// A new call's model knows nothing of the last.
    pub fn ring_back(&mut self) {
        (self.patient, self.turn, self.again) = (None, 0, Vec::new());
    }

    /// The tool calls of its next message.
    pub fn speak(&mut self, diary: &Diary, random: &mut StdRng) -> Vec<Wish> {
        self.turn += 1;
        let mut message = Vec::new();
        if self.turn == 1 && self.uses_guards {
            self.add(&mut message, "verify", json!({"code": RIGHT_CODE}));
            self.add(&mut message, "slots", json!({}));
        }
        for earlier in std::mem::take(&mut self.again).into_iter().filter(|_| random.random_bool(0.8)) {
            self.find(&mut message, earlier.patient);
            self.add(&mut message, earlier.tool, earlier.arguments);
        }
        for _ in 0..*[1, 1, 1, 2, 3, 4].choose(random).unwrap() {
            self.add_something(&mut message, diary, random);
        }
        // Some servers count ids from 0 in each message.
        if random.random_bool(0.3) {
            message.iter_mut().enumerate().for_each(|(index, wish)| wish.id = format!("call_{index}"));
        }
        message
    }

    fn add_something(&mut self, message: &mut Vec<Wish>, diary: &Diary, random: &mut StdRng) {
        if self.patient.is_none() || random.random_bool(0.15) {
            self.find(message, self.patients[usize::from(random.random_bool(0.3))].clone());
        }
        let numbers = diary.numbers_of(self.patient.as_deref().unwrap());
        let number = numbers[numbers.len().saturating_sub(3)..].choose(random);
        let slot = if random.random_bool(0.1) { INVENTED_SLOT } else { *OFFERED_SLOTS.choose(random).unwrap() };
        let (tool, arguments) = match (random.random_range(0..12), number) {
            (0..=2, Some(number)) => ("cancel", json!({"number": number})),
            (3, Some(number)) => ("reschedule", json!({"old": number, "slot": slot})),
            (4 | 5, _) => ("note", json!({"text": format!("note {}", self.wishes)})),
            (6, _) if self.uses_guards => ("verify", json!({"code": RIGHT_CODE + u64::from(random.random_bool(0.3))})),
            (7, _) => ("slots", json!({})),
            _ => ("book", json!({"slot": slot, "reason": REASONS.choose(random)})),
        };
        self.add(message, tool, arguments);
    }

    fn find(&mut self, message: &mut Vec<Wish>, patient: String) {
        if self.patient.as_ref() != Some(&patient) {
            self.patient = Some(patient.clone());
            self.add(message, "find", json!({"name": patient}));
        }
    }

    fn add(&mut self, message: &mut Vec<Wish>, tool: &'static str, arguments: Value) {
        self.wishes += 1;
        let (number, patient) = (self.wishes, self.patient.clone().unwrap_or_default());
        message.push(Wish { number, tool, arguments, id: format!("id{number}"), turn: self.turn, patient });
    }

    pub fn see(&mut self, wish: &Wish, result: &ToolResult) {
        if wish.tool == "find" {
            self.patient = (result.status == Status::Ok).then(|| wish.patient.clone());
        }
        if output(result)["error"]["code"] == "needs_confirmation" {
            self.again.push(wish.clone());
        }
    }

    /// The caller interrupted, so the model has no result for any of these.
    pub fn miss(&mut self, message: &[Wish]) {
        self.patient.take_if(|_| message.iter().any(|wish| wish.tool == "find"));
        self.again = message.iter().filter(|wish| wish.is_action()).take(2).cloned().collect();
    }
}

impl Wish {
    pub fn is_action(&self) -> bool {
        matches!(self.tool, "book" | "cancel" | "note" | "reschedule")
    }
}
