//! Writing to a terminal. Colour respects `NO_COLOR` and pipes, and a closed pipe is not an error.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use midcall_engine::Status;

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Others' text, made unable to move the cursor, start a line or reverse one. Escaping keeps compact JSON valid.
pub fn safe(text: impl Display) -> String {
    let mut escaped = String::new();
    for c in text.to_string().chars() {
        if is_unsafe(c) { escaped.push_str(&format!("\\u{:04x}", u32::from(c))) } else { escaped.push(c) }
    }
    escaped
}

/// The text in this style.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// A status, in its colour.
pub fn status(status: Status) -> String {
    let style = match status {
        Status::Ok => GOOD,
        Status::Error => BAD,
        Status::Unknown | Status::Pending => CAUTION,
    };
    paint(style, status.as_str())
}

/// A line on standard output.
pub fn out(line: impl Display) {
    let _ = writeln!(anstream::stdout(), "{line}");
}

/// Indented JSON on standard output. It is likely to be saved, so a full disk is an error.
pub fn json_file(value: &impl serde::Serialize) -> std::io::Result<()> {
    let text: String = serde_json::to_string_pretty(value)?.lines().map(|line| safe(line) + "\n").collect();
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// A line on standard error.
pub fn note(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// An error on standard error, with each of its lines marked.
pub fn error(error: &dyn Display) {
    error.to_string().lines().for_each(|line| note(format_args!("{}: {}", paint(BAD, "error"), safe(line))));
}

/// A header's name as its documentation writes it.
pub fn header_name(lower_case: &str) -> String {
    let word = |word: &str| match word {
        "thunderphone" => "ThunderPhone".to_owned(),
        _ => word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect(),
    };
    lower_case.split('-').map(word).collect::<Vec<_>>().join("-")
}
