//! A tool call of the model's, and what it asks of the diary.

use serde_json::{Value, json};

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

impl Wish {
    /// The single tools that it stands for, in their order.
    pub fn parts(&self) -> Vec<&'static str> {
        match self.tool {
            "reschedule" => vec!["book", "cancel"],
            "swap" => vec!["cancel", "book"],
            "find_and_book" => vec!["find", "book"],
            "note_and_book" => vec!["note", "book"],
            "book_and_note" => vec!["book", "note"],
            "book_and_remind" => vec!["book", "remind"],
            "admit" => vec!["find", "note", "book"],
            single => vec![single],
        }
    }

    pub fn has_part(&self, tool: &str) -> bool {
        self.parts().contains(&tool)
    }

    pub fn is_sequence(&self) -> bool {
        self.parts().len() > 1
    }

    pub fn is_action(&self) -> bool {
        ["book", "cancel", "note"].iter().any(|tool| self.has_part(tool))
    }

    /// The arguments with which the model would ask for one of its parts alone.
    pub fn arguments_of(&self, part: &str) -> Value {
        match part {
            _ if !self.is_sequence() => self.arguments.clone(),
            "book" => json!({"slot": self.arguments["slot"]}),
            "cancel" => json!({"number": self.arguments["old"]}),
            "note" => json!({"text": self.arguments["text"]}),
            _ => json!({}),
        }
    }
}
