//! A model that does what real ones do: corrects itself, repeats itself, reuses ids and invents slots.

use midcall_engine::{Status, ToolResult};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::Clinic;
use super::diary::{Diary, OFFERED_SLOTS, RIGHT_CODE};
use super::wish::Wish;
use crate::rig::output;

const INVENTED_SLOT: u64 = 9;
const REASONS: [&str; 3] = ["check-up", "check-up", "pain"];

pub struct Model {
    /// Two people who share the phone.
    patients: [String; 2],
    clinic: Clinic,
    /// None when it cannot know whom the call is about.
    patient: Option<String>,
    turn: u32,
    wishes: usize,
    /// What it will ask for again in the next turn: it never saw the result, or was told to confirm or go on.
    again: Vec<Wish>,
    /// Those that it has asked for in this call.
    sequences: Vec<Wish>,
}

impl Model {
    pub fn new(seed: u64, clinic: Clinic) -> Self {
        let patients = [format!("ann{seed}"), format!("bob{seed}")];
        Self { patients, clinic, patient: None, turn: 0, wishes: 0, again: Vec::new(), sequences: Vec::new() }
    }

    /// A new call's model knows nothing of the last.
    pub fn ring_back(&mut self) {
        (self.patient, self.turn, self.again, self.sequences) = (None, 0, Vec::new(), Vec::new());
    }

    /// The tool calls of its next message.
    pub fn speak(&mut self, diary: &Diary, random: &mut StdRng) -> Vec<Wish> {
        self.turn += 1;
        let mut message = Vec::new();
        if self.turn == 1 && self.clinic.has_guard() {
            self.add(&mut message, "verify", json!({"code": RIGHT_CODE}));
            self.add(&mut message, "slots", json!({}));
        }
        let mut again = std::mem::take(&mut self.again);
        again.retain(|_| random.random_bool(0.8));
        for earlier in again {
            if earlier.is_sequence() {
                self.digress(&mut message, &earlier, diary, random);
            }
            self.add_again(&mut message, &earlier, earlier.patient.clone());
        }
        for _ in 0..*[1, 1, 1, 2, 3, 4].choose(random).unwrap() {
            match random.random_range(0..10) {
                0..=2 if self.clinic.favours_sequences => self.add_sequence(&mut message, diary, random),
                3..=5 if self.clinic.favours_sequences => self.come_back_to_a_sequence(&mut message, random),
                _ => self.add_something(&mut message, diary, random),
            }
        }
        // Some servers count ids from 0 in each message.
        if random.random_bool(0.3) {
            message.iter_mut().enumerate().for_each(|(index, wish)| wish.id = format!("call_{index}"));
        }
        message
    }

    fn add_something(&mut self, message: &mut Vec<Wish>, diary: &Diary, random: &mut StdRng) {
        let patient = self.choose_patient(random);
        let (number, slot) = (choose_number(&patient, diary, random), self.choose_slot(random));
        self.find(message, patient);
        let (tool, arguments) = match (random.random_range(0..12), number) {
            (0..=2, Some(number)) => ("cancel", json!({"number": number})),
            (3, Some(number)) => ("reschedule", json!({"old": number, "slot": slot})),
            (4 | 5, _) => ("note", json!({"text": format!("note {}", self.wishes)})),
            (6, _) if self.clinic.has_guard() => {
                ("verify", json!({"code": RIGHT_CODE + u64::from(random.random_bool(0.3))}))
            }
            (7, _) => ("slots", json!({})),
            _ => ("book", json!({"slot": slot, "reason": REASONS.choose(random)})),
        };
        self.add(message, tool, arguments);
    }

    fn add_sequence(&mut self, message: &mut Vec<Wish>, diary: &Diary, random: &mut StdRng) {
        let name = self.choose_patient(random);
        let (slot, text) = (self.choose_slot(random), format!("note {}", self.wishes));
        let (tool, arguments) = match (random.random_range(0..7), choose_number(&name, diary, random)) {
            (0, Some(old)) => ("reschedule", json!({"old": old, "slot": slot})),
            (1, Some(old)) => ("swap", json!({"old": old, "slot": slot})),
            (2, _) => ("find_and_book", json!({"name": name, "slot": slot})),
            (3, _) => ("book_and_note", json!({"slot": slot, "text": text})),
            (4, _) => ("book_and_remind", json!({"slot": slot})),
            (5, _) => ("admit", json!({"name": name, "text": text, "slot": slot})),
            _ => ("note_and_book", json!({"text": text, "slot": slot})),
        };
        self.add_for(message, name, tool, arguments);
    }

    /// It asks for a recent one again, perhaps for the other person or another slot, or does one of its steps by hand.
    fn come_back_to_a_sequence(&mut self, message: &mut Vec<Wish>, random: &mut StdRng) {
        let Some(mut earlier) = latest(&self.sequences).choose(random).cloned() else {
            return self.add(message, "slots", json!({}));
        };
        match (random.random_range(0..5), *earlier.parts().choose(random).unwrap()) {
            (0, _) if !earlier.has_part("cancel") => {
                self.add_again(message, &earlier, self.other_than(&earlier.patient))
            }
            (1, part @ ("book" | "cancel" | "note")) => {
                self.add_for(message, earlier.patient.clone(), part, earlier.arguments_of(part));
            }
            (2, _) => {
                earlier.arguments["slot"] = json!(self.choose_slot(random));
                self.add_again(message, &earlier, earlier.patient.clone());
            }
            _ => self.add_again(message, &earlier, earlier.patient.clone()),
        }
    }

    /// Before a sequence is asked for again, the caller may drop its booking or bring up the other person.
    fn digress(&mut self, message: &mut Vec<Wish>, sequence: &Wish, diary: &Diary, random: &mut StdRng) {
        match (random.random_range(0..4), diary.numbers_of(&sequence.patient).last()) {
            (0, Some(number)) => self.add_for(message, sequence.patient.clone(), "cancel", json!({"number": number})),
            (1, _) => self.find(message, self.other_than(&sequence.patient)),
            _ => {}
        }
    }

    fn other_than(&self, patient: &str) -> String {
        self.patients[usize::from(patient == self.patients[0])].clone()
    }

    /// Few slots make for many repeats, but sequences need free ones to get past their first step.
    fn choose_slot(&self, random: &mut StdRng) -> u64 {
        let wanted = if self.clinic.favours_sequences { &OFFERED_SLOTS[..] } else { &OFFERED_SLOTS[..3] };
        if random.random_bool(0.1) { INVENTED_SLOT } else { *wanted.choose(random).unwrap() }
    }

    fn choose_patient(&self, random: &mut StdRng) -> String {
        let same = self.patient.clone().filter(|_| random.random_bool(0.85));
        same.unwrap_or_else(|| self.patients[usize::from(random.random_bool(0.3))].clone())
    }

    fn add_again(&mut self, message: &mut Vec<Wish>, earlier: &Wish, patient: String) {
        self.add_for(message, patient, earlier.tool, earlier.arguments.clone());
    }

    /// It looks the patient up first, unless the tool does that itself.
    fn add_for(&mut self, message: &mut Vec<Wish>, patient: String, tool: &'static str, mut arguments: Value) {
        match arguments.get_mut("name") {
            Some(name) => (*name, self.patient) = (json!(patient), Some(patient)),
            None => self.find(message, patient),
        }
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
        let wish = Wish { number, tool, arguments, id: format!("id{number}"), turn: self.turn, patient };
        self.sequences.extend(wish.is_sequence().then(|| wish.clone()));
        message.push(wish);
    }

    pub fn see(&mut self, wish: &Wish, result: &ToolResult) {
        if wish.has_part("find") {
            self.patient = (result.status == Status::Ok).then(|| wish.patient.clone());
        }
        let code = &output(result)["error"]["code"];
        if code == "needs_confirmation" || (code == "partly_done" && self.again.is_empty()) {
            self.again.push(wish.clone());
        }
    }

    /// The caller interrupted, so the model has no result for any of these.
    pub fn miss(&mut self, message: &[Wish]) {
        self.patient.take_if(|_| message.iter().any(|wish| wish.has_part("find")));
        self.again = message.iter().filter(|wish| wish.is_action()).take(2).cloned().collect();
    }
}

fn latest<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(3)..]
}

fn choose_number(patient: &str, diary: &Diary, random: &mut StdRng) -> Option<u64> {
    latest(&diary.numbers_of(patient)).choose(random).copied()
}
