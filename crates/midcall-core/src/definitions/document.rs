//! A JSON or YAML file as a value that can say where its parts were written.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

use crate::fault::{Faults, LONGEST_STEP, Place};
use crate::json;

/// The largest file that is read.
pub const MAX_FILE_BYTES: usize = 64 << 20;
/// What word processors and chat apps turn straight quotes into. No parser reads them as quotes.
pub const CURLY_QUOTES: [char; 8] = ['“', '”', '„', '‘', '’', '‚', '«', '»'];
const MOST_ALIASES_FOLLOWED: usize = 64;

/// How a file is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    Json,
    /// Reads JSON too, more slowly.
    Yaml,
}

impl Syntax {
    /// By the file's ending: YAML, unless it is `.json`.
    pub fn of(file: &std::path::Path) -> Self {
        if file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) { Self::Json } else { Self::Yaml }
    }
}

/// A parsed file.
#[derive(Debug, Default)]
pub struct ParsedFile {
    pub value: Value,
    text: String,
    /// Built on first use: an import never needs it.
    spots: OnceCell<Spots>,
}

#[derive(Debug, Default)]
struct Spots {
    by_place: HashMap<Place, Spot>,
    /// Where the value of each alias was written.
    aliases: HashMap<Place, Place>,
    repeated: Vec<Place>,
}

#[derive(Debug)]
struct Spot {
    line: usize,
    scalar: Option<String>,
}

impl From<Value> for ParsedFile {
    fn from(value: Value) -> Self {
        Self { value, ..Self::default() }
    }
}

impl ParsedFile {
    /// Reads UTF-8, or UTF-16 with a byte order mark.
    pub fn parse(bytes: &[u8], syntax: Syntax) -> Result<Self, Faults> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Faults::one(None, format!("the file is over {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).map(|index| index + 1);
            return Err(Faults::one(line, "the file is not UTF-8; save it as UTF-8"));
        }
        if text.trim().is_empty() {
            return Err(Faults::one(None, "the file is empty"));
        }
        let value = match syntax {
            Syntax::Json if json::outline(text.as_bytes()).depth == json::ENDLESS => {
                return Err(Faults::one(None, "a key may not begin with `$serde_json::private::`"));
            }
            Syntax::Json => serde_json::from_str(&text)
                .map_err(|error| syntax_fault(&text, Some(error.line()), format!("not valid JSON: {error}")))?,
            Syntax::Yaml => parse_yaml(&text)?,
        };
        Ok(Self { value, text: text.into_owned(), spots: OnceCell::new() })
    }

    /// The line of the value at `place`, or of the nearest one that holds it.
    pub fn line(&self, place: &Place) -> Option<usize> {
        let spots = &self.spots().by_place;
        (0..=place.0.len()).rev().find_map(|length| spots.get(&Place(place.0[..length].to_vec()))).map(|spot| spot.line)
    }

    /// A scalar as it was typed: `+3120` and `1.10` lose characters when read as numbers.
    pub fn typed(&self, place: &Place) -> Option<&str> {
        self.typed_within(place, &mut { MOST_ALIASES_FOLLOWED })
    }

    fn typed_within(&self, place: &Place, steps: &mut usize) -> Option<&str> {
        *steps = steps.checked_sub(1)?;
        let Spots { by_place, aliases, .. } = self.spots();
        if let Some(scalar) = by_place.get(place).and_then(|spot| spot.scalar.as_deref()) {
            return Some(scalar);
        }
        // It came through an alias: in its place, or merged into the nearest map that was written out.
        let mut splits = (0..=place.0.len()).rev().map(|length| place.0.split_at(length));
        let (holder, rest) = splits.find(|(holder, _)| by_place.contains_key(&Place(holder.to_vec())))?;
        let holder = Place(holder.to_vec());
        let merge = holder.at("<<");
        let merged = (0..).map_while(|index| aliases.get(&merge.at(index)));
        let mut sources = aliases.get(&holder).into_iter().chain(aliases.get(&merge)).chain(merged);
        sources.find_map(|source| self.typed_within(&Place([&source.0, rest].concat()), steps))
    }

    /// Gives the numbers within `value` the digits that they were typed with, which YAML reads as 64-bit floats.
    pub fn restore_digits(&self, value: &mut Value, place: &Place) {
        match value {
            _ if self.text.is_empty() => {}
            Value::Array(items) => {
                items.iter_mut().enumerate().for_each(|(index, item)| self.restore_digits(item, &place.at(index)))
            }
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(key, field)| self.restore_digits(field, &place.at(key)))
            }
            Value::Number(number) => {
                let typed = self.typed(place).and_then(|typed| typed.parse::<serde_json::Number>().ok());
                if let Some(typed) = typed.filter(|typed| typed.as_f64() == number.as_f64()) {
                    *number = typed;
                }
            }
            _ => {}
        }
    }

    /// Keys written twice, of which a JSON parser silently keeps the last.
    pub fn repeated_keys(&self) -> &[Place] {
        &self.spots().repeated
    }

    /// Gives each fault its line, and puts them in that order.
    pub fn with_lines(&self, mut faults: Faults) -> Faults {
        for fault in &mut faults.0 {
            fault.line = fault.line.or_else(|| self.line(&fault.place));
        }
        faults.0.sort_by_key(|fault| fault.line);
        faults.0.dedup();
        faults
    }

    fn spots(&self) -> &Spots {
        self.spots.get_or_init(|| index(&self.text))
    }
}

fn parse_yaml(text: &str) -> Result<Value, Faults> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        // A snippet of the file could show a secret.
        with_snippet: false,
        emit_comments: false,
        // The limit on replayed events still stops aliases that multiply.
        budget: serde_saphyr::budget! { max_events: 20_000_000, max_nodes: 10_000_000, enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().map(|location| location.line() as usize);
        syntax_fault(
            text,
            line,
            format!("not valid YAML: {}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
        )
    })
}

/// A parser says what it expected. This adds what copying from a page or a chat left in the way.
fn syntax_fault(text: &str, line: Option<usize>, message: String) -> Faults {
    let cause = |line: &str| match line.trim_start_matches([' ', '\t']) {
        line if line.starts_with("```") => Some("remove the Markdown fence"),
        line if line.starts_with("//") || line.starts_with("/*") => Some("a comment needs a YAML file, and `#`"),
        line if line.contains('\u{a0}') => Some("there is a no-break space here or on the line before"),
        line if line.contains(['“', '”']) => Some("there is a curly quote here or on the line before"),
        _ => None,
    };
    let cause = line.and_then(|line| text.lines().take(line).skip(line.saturating_sub(2)).find_map(cause));
    Faults::one(line, cause.map_or(message.clone(), |cause| format!("{message}; {cause}")))
}

enum Open {
    List { next: usize },
    Map { key: Option<(String, usize)> },
}

fn index(text: &str) -> Spots {
    let mut spots = Spots::default();
    let (mut open, mut place) = (Vec::<Open>::new(), Place::default());
    let mut anchors = HashMap::<usize, Place>::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
            open.pop();
            place.0.pop();
        }
        if !event.is_node() {
            continue;
        }
        let scalar = event.scalar().map(|(text, _)| text.to_owned());
        let mut line = span.start.line();
        match open.last_mut() {
            Some(Open::List { next }) => place.0.push(std::mem::replace(next, *next + 1).to_string()),
            Some(Open::Map { key }) => {
                let Some((name, key_line)) = key.take() else {
                    *key = Some((scalar.unwrap_or_default(), line));
                    continue;
                };
                line = key_line;
                place = place.at(name);
            }
            None => {}
        }
        anchors.extend(event.anchor_id().map(|id| (id, place.clone())));
        let source = event.alias_id().and_then(|id| anchors.get(&id));
        spots.aliases.extend(source.map(|source| (place.clone(), source.clone())));
        let is_whole = place.0.iter().all(|step| step.len() < LONGEST_STEP);
        if spots.by_place.insert(place.clone(), Spot { line, scalar }).is_some() && is_whole {
            spots.repeated.push(place.clone());
        }
        match event {
            Event::SequenceStart { .. } => open.push(Open::List { next: 0 }),
            Event::MappingStart { .. } => open.push(Open::Map { key: None }),
            _ => drop(place.0.pop()),
        }
    }
    spots
}
