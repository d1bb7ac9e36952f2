//! What must hold between the diary and what the model was told. None of it knows how midcall decides.

use std::collections::HashSet;

use midcall_engine::{Status, ToolResult};
use serde_json::{Value, json};

use super::diary::{Deed, Diary, OFFERED_SLOTS, RIGHT_CODE};
use super::model::Wish;
use crate::rig::output;

/// One time that the runtime sent a wish.
pub struct Sending {
    pub wish: Wish,
    /// Counts the conversation's calls.
    pub call: usize,
    pub result: Option<ToolResult>,
    pub was_seen: bool,
}

/// `Err` says which promise is broken.
pub type Verdict = Result<(), String>;

pub struct Facts<'a> {
    pub diary: &'a Diary,
    pub sendings: &'a [Sending],
    pub has_crashed: bool,
}

fn ensure(holds: bool, promise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(promise.to_owned()) }
}

impl Sending {
    fn told(&self) -> Value {
        self.result.as_ref().map(output).unwrap_or_default()
    }

    fn says_maybe_done(&self) -> bool {
        self.told()["error"]["code"] == "maybe_done"
    }

    fn has_status(&self, status: Status) -> bool {
        self.result.as_ref().is_some_and(|result| result.status == status)
    }
}

impl Facts<'_> {
    /// For a deed that the diary has just done.
    pub fn check_deed(&self, deed: &Deed) -> Verdict {
        let wish = &self.sendings[deed.sending].wish;
        ensure(deed.patient == wish.patient, "it was done for another patient")?;
        match deed.tool.as_str() {
            "book" => {
                let slot = deed.arguments["slot"].as_u64().unwrap();
                let is_doubled = self.diary.standing(&deed.patient, slot) > 1;
                ensure(!is_doubled || self.was_warned(deed), "a slot was booked twice")
            }
            "note" => {
                let same = self.diary.deeds.iter().filter(|other| other.arguments == deed.arguments);
                let keys: HashSet<_> = same.map(|other| &other.idempotency_key).collect();
                ensure(keys.len() == 1, "a note was written twice")
            }
            _ => Ok(()),
        }
    }

    /// A model that books again after being told that the booking may still stand does not do so by accident.
    fn was_warned(&self, deed: &Deed) -> bool {
        self.sendings[..deed.sending].iter().any(|sending| {
            let is_same =
                sending.wish.patient == deed.patient && sending.wish.arguments["slot"] == deed.arguments["slot"];
            is_same && sending.was_seen && sending.says_maybe_done()
        })
    }

    /// For a booking that the diary has just made, where `book` has its guard.
    pub fn check_guard(&self, deed: &Deed) -> Verdict {
        let Sending { wish, call, .. } = &self.sendings[deed.sending];
        let earlier = || self.sendings[..deed.sending].iter().filter(|sending| sending.call == *call);
        let is_offered = OFFERED_SLOTS.iter().any(|slot| deed.arguments["slot"] == *slot);
        ensure(is_offered && earlier().any(|sending| sending.wish.tool == "slots"), "a slot was not offered")?;
        // A step runs a moment after its parent arrives, and may by then have a later verification to go by.
        let later = self.sendings[deed.sending..]
            .iter()
            .filter(|sending| sending.call == *call && sending.wish.tool == "verify");
        let mut verifications = earlier().rfind(|sending| sending.wish.tool == "verify").into_iter().chain(later);
        ensure(verifications.any(|sending| sending.wish.arguments["code"] == RIGHT_CODE), "nobody was verified")?;
        let was_asked = |asked: &Sending| {
            let is_same = asked.wish.patient == wish.patient && asked.wish.arguments == wish.arguments;
            let question = asked.told()["error"]["code"] == "needs_confirmation";
            is_same && asked.wish.turn < wish.turn && asked.was_seen && question
        };
        let goes_on = wish.tool == "reschedule" && earlier().any(|sending| sending.wish.arguments == wish.arguments);
        ensure(earlier().any(was_asked) || goes_on, "the caller had no turn to object")
    }

    /// For a result that has just been given. `later` are the rest of its message, which may have undone it since.
    pub fn check_result(&self, index: usize, later: &[Wish]) -> Verdict {
        let sending = &self.sendings[index];
        let (wish, told) = (&sending.wish, sending.told());
        if sending.has_status(Status::Unknown) && told["error"]["code"] != "partly_done" {
            return ensure(self.diary.has_lost_one || self.has_crashed, "it is `unknown` although all was answered");
        }
        if !sending.has_status(Status::Ok) {
            return Ok(());
        }
        let is_retry = self.sendings[..index].iter().any(|earlier| earlier.wish.number == wish.number);
        let may_be_undone = is_retry || later.iter().any(|wish| matches!(wish.tool, "cancel" | "reschedule"));
        match wish.tool {
            "book" => self.check_booked(wish, &told, may_be_undone),
            "cancel" => self.check_cancelled(&wish.arguments["number"]),
            "reschedule" => {
                let steps = if told["already_done"] == true { &told["result"]["steps"] } else { &told["steps"] };
                self.check_booked(wish, &steps[0]["output"], true)?;
                self.check_cancelled(&wish.arguments["old"])
            }
            "note" => ensure(self.diary.deeds.iter().any(|deed| deed.arguments == wish.arguments), "no such note"),
            _ => Ok(()),
        }
    }

    fn check_booked(&self, wish: &Wish, told: &Value, may_be_undone: bool) -> Verdict {
        let is_already_done = told["already_done"] == true;
        let (result, arguments) =
            if is_already_done { (&told["result"], &told["arguments"]) } else { (told, &wish.arguments) };
        let booking = self.diary.booking(&result["number"]).ok_or("`ok` names no booking")?;
        ensure(
            booking.patient == wish.patient && wish.arguments["slot"] == booking.slot,
            "`ok` names another's booking",
        )?;
        ensure(booking.reason == arguments["reason"], "`ok` hides what was booked instead")?;
        ensure(booking.stands || may_be_undone, "`ok` names a cancelled booking")
    }

    fn check_cancelled(&self, number: &Value) -> Verdict {
        ensure(self.diary.booking(number).is_some_and(|booking| !booking.stands), "`ok`, but it is not cancelled")
    }

    /// Once the diary has had every request.
    pub fn check_errors(&self) -> Verdict {
        for (index, sending) in
            self.sendings.iter().enumerate().filter(|(_, sending)| sending.has_status(Status::Error))
        {
            let is_its_own =
                |deed: &Deed| deed.sending <= index && self.sendings[deed.sending].wish.number == sending.wish.number;
            ensure(
                !self.diary.deeds.iter().any(is_its_own),
                &format!("sending {index} was told `error`, and took effect"),
            )?;
        }
        Ok(())
    }

    /// Once the model has made one more read, it has heard of every booking that the call made.
    pub fn check_nothing_is_missed(&self, call: usize) -> Verdict {
        let seen = self.sendings.iter().filter(|sending| sending.call == call && sending.was_seen);
        let mut heard_of = Vec::new();
        for (sending, result) in seen.filter_map(|sending| Some((sending, sending.result.as_ref()?))) {
            heard_of.extend(result.meanwhile.iter().map(|missed| json!(missed.arguments)["slot"].clone()));
            if result.status != Status::Error || sending.says_maybe_done() {
                heard_of.push(sending.wish.arguments["slot"].clone());
            }
        }
        let mut booked =
            self.diary.deeds.iter().filter(|deed| deed.tool == "book" && self.sendings[deed.sending].call == call);
        ensure(booked.all(|deed| heard_of.contains(&deed.arguments["slot"])), "the model never heard of a booking")
    }
}
