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
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.to_string().chars().map(escape).collect()
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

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

/// A line on standard error.
pub fn note(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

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
