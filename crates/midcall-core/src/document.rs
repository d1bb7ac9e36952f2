//! A JSON or YAML file as a value that can say where its parts were written.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

use crate::fault::{Faults, Place};

pub const MAX_FILE_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    Json,
    /// Reads JSON too, more slowly.
    Yaml,
}

impl Syntax {
    pub fn of(file: &std::path::Path) -> Self {
        if file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) { Self::Json } else { Self::Yaml }
    }
}

#[derive(Debug, Default)]
pub struct Document {
    pub value: Value,
    text: String,
    /// Built on first use: a file without faults never needs it.
    spots: OnceCell<Spots>,
}

#[derive(Debug, Default)]
struct Spots {
    by_place: HashMap<Place, Spot>,
    repeated: Vec<(Place, usize)>,
}

#[derive(Debug)]
struct Spot {
    line: usize,
    scalar: Option<String>,
}

impl From<Value> for Document {
    fn from(value: Value) -> Self {
        Self { value, ..Self::default() }
    }
}

impl Document {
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
            Syntax::Json => serde_json::from_str(&text)
                .map_err(|error| Faults::one(Some(error.line()), format!("not valid JSON: {error}")))?,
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
        self.spots().by_place.get(place)?.scalar.as_deref()
    }

    /// Keys written twice, of which a JSON parser silently keeps the last.
    pub fn repeated_keys(&self) -> &[(Place, usize)] {
        &self.spots().repeated
    }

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
        Faults::one(
            line,
            format!("not valid YAML: {}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
        )
    })
}

enum Open {
    List { next: usize },
    Map { key: Option<(String, usize)> },
}

fn index(text: &str) -> Spots {
    let mut spots = Spots::default();
    let (mut open, mut place) = (Vec::<Open>::new(), Place::default());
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
                place.0.push(name);
            }
            None => {}
        }
        if spots.by_place.insert(place.clone(), Spot { line, scalar }).is_some() {
            spots.repeated.push((place.clone(), line));
        }
        match event {
            Event::SequenceStart { .. } => open.push(Open::List { next: 0 }),
            Event::MappingStart { .. } => open.push(Open::Map { key: None }),
            _ => drop(place.0.pop()),
        }
    }
    spots
}
