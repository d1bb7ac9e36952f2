//! Tenants' regular expressions: which engine runs them, and what they cost.
//!
//! Most run in linear time. One with look-around needs the backtracking engine, which counts its backtracks but not
//! what a look-around reads. So look-arounds may not nest, and a match is priced at its worst case before it starts.

use jsonschema::{PatternOptions, Validator};
use jsonschema_regex::{Search, search_form, split_leading_lookaheads, to_rust_regex};
use regex_automata::nfa::thompson::NFA;
use serde_json::Value;

use super::Format;

const MAX_LENGTH: usize = 2000;
const MAX_COMPILED_BYTES: usize = 1 << 20;
const MAX_CACHE_BYTES: usize = 1 << 16;
const MAX_BACKTRACKS: usize = 5000;
const LOOK_AROUNDS: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Engine {
    #[default]
    Linear,
    Backtracking,
}

/// What it takes to run one pattern, or several.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub engine: Engine,
    /// The size of the automaton. The time to build it, and at worst to match each byte, grows with this.
    pub compiled_bytes: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PatternError {
    #[error("a pattern has over {MAX_LENGTH} characters")]
    Long,
    #[error(
        "a pattern with look-around is not valid, is too large, or has back-references or one look-around in another"
    )]
    Unbounded,
}

impl Cost {
    pub fn of(pattern: &str) -> Result<Self, PatternError> {
        if pattern.chars().count() > MAX_LENGTH {
            return Err(PatternError::Long);
        }
        // The validator runs `^(?=a)(?=b)c` as three plain patterns.
        let parts = split_leading_lookaheads(pattern).unwrap_or_else(|| vec![pattern.into()]);
        if parts.iter().any(|part| has_look_around(part)) {
            let plain = without_look_around(pattern).ok_or(PatternError::Unbounded)?;
            let compiled_bytes = compiled_bytes(&plain).ok_or(PatternError::Unbounded)?;
            return Ok(Self { engine: Engine::Backtracking, compiled_bytes });
        }
        let mut total = 0;
        for part in &parts {
            total += compiled_bytes(part).unwrap_or(MAX_COMPILED_BYTES);
            if total >= MAX_COMPILED_BYTES {
                total = MAX_COMPILED_BYTES * parts.len();
                break;
            }
        }
        Ok(Self { engine: Engine::Linear, compiled_bytes: total })
    }

    pub fn plus(self, other: Self) -> Self {
        Self { engine: self.engine.max(other.engine), compiled_bytes: self.compiled_bytes + other.compiled_bytes }
    }

    /// The worst case of matching one text.
    pub fn steps(self, text_bytes: usize) -> usize {
        match self.engine {
            Engine::Linear => text_bytes.saturating_mul(16 + self.compiled_bytes) / 1024,
            Engine::Backtracking => {
                let each_try = (1 + text_bytes / 64).saturating_mul(1 + self.compiled_bytes / 2048);
                (MAX_BACKTRACKS + text_bytes).saturating_mul(each_try)
            }
        }
    }
}

/// A validator that checks formats, and runs patterns on `engine` in bounded memory.
pub fn validator(schema: &Value, engine: Engine) -> Result<Validator, jsonschema::ValidationError<'static>> {
    let options = Format::add_checks(jsonschema::options().offline().should_validate_formats(true));
    let options = match engine {
        Engine::Linear => options.with_pattern_options(
            PatternOptions::regex().size_limit(MAX_COMPILED_BYTES).dfa_size_limit(MAX_CACHE_BYTES),
        ),
        Engine::Backtracking => options.with_pattern_options(
            PatternOptions::fancy_regex()
                .backtrack_limit(MAX_BACKTRACKS)
                .size_limit(MAX_COMPILED_BYTES)
                .dfa_size_limit(MAX_CACHE_BYTES),
        ),
    };
    options.build(schema)
}

/// The size of the automaton that the validator will build, which it does not tell. None if it cannot be built.
fn compiled_bytes(pattern: &str) -> Option<usize> {
    let translated = to_rust_regex(pattern).ok()?;
    let searched = match search_form(pattern, &translated) {
        Some(Search::RepeatedClass(_)) => return Some(0),
        Some(Search::Collapsed(shorter)) => shorter.into(),
        None => translated,
    };
    let limited = NFA::config().nfa_size_limit(Some(MAX_COMPILED_BYTES));
    Some(NFA::compiler().configure(limited).build(&searched).ok()?.memory_usage())
}

fn has_look_around(pattern: &str) -> bool {
    signs(pattern).any(|(at, _)| opener_at(pattern, at).is_some())
}

/// The pattern with a plain group for each look-around. None if they nest, or a repeat is possessive.
fn without_look_around(pattern: &str) -> Option<String> {
    let (mut plain, mut copied) = (String::new(), 0);
    let (mut depth, mut look_around_depth) = (0_usize, None);
    for (at, sign) in signs(pattern) {
        match sign {
            '(' => depth += 1,
            ')' => {
                look_around_depth.take_if(|opened| *opened == depth);
                depth = depth.checked_sub(1)?;
            }
            '*' | '+' | '?' | '}' if pattern[at + 1..].starts_with('+') && !ends_class(&pattern[..=at]) => return None,
            _ => {}
        }
        if let Some(opener) = opener_at(pattern, at) {
            if look_around_depth.replace(depth).is_some() {
                return None;
            }
            // With a letter in it, so that even an empty one is paid for each time that it is repeated.
            plain.extend([&pattern[copied..at], "(?:x"]);
            copied = at + opener.len();
        }
    }
    Some(plain + &pattern[copied..])
}

/// Whether the text ends in a class such as `\p{L}`, whose brace is not a repeat's.
fn ends_class(text: &str) -> bool {
    let before_brace = text.strip_suffix('}').and_then(|text| text.rsplit_once('{')).map(|(before, _)| before);
    before_brace.is_some_and(|before| before.ends_with("\\p") || before.ends_with("\\P"))
}

fn opener_at(pattern: &str, at: usize) -> Option<&'static str> {
    LOOK_AROUNDS.into_iter().find(|opener| pattern[at..].starts_with(opener))
}

/// The characters that are neither escaped nor within `[...]`, with their offsets.
fn signs(pattern: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut is_escaped, mut in_class) = (false, false);
    pattern.char_indices().filter(move |(_, sign)| {
        let is_plain = !is_escaped && !in_class;
        match sign {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '[' => in_class = true,
            ']' => in_class = false,
            _ => {}
        }
        is_plain
    })
}
