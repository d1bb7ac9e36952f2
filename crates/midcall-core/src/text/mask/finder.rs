//! Finds any of a set of byte strings.

use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memmem;

/// Longer values are sought piece by piece, which bounds how many matches can end at one place.
const LONGEST_PIECE: usize = 64;
/// Up to this many are sought one after another, which needs nothing to be built.
const FEW: usize = 8;

/// Cheap to make. The automaton for many patterns is built when it is first used.
#[derive(Clone, Debug)]
pub struct Finder {
    patterns: Vec<Vec<u8>>,
    automaton: OnceLock<Option<AhoCorasick>>,
}

impl Finder {
    /// None if there is nothing to look for.
    pub fn new(values: impl Iterator<Item = Vec<u8>>) -> Option<Self> {
        let mut patterns = Vec::new();
        for value in values {
            // The last piece overlaps the one before it, so that none is short enough to match by chance.
            let pieces = value.chunks_exact(LONGEST_PIECE).chain(value.rchunks(LONGEST_PIECE).next());
            patterns.extend(pieces.map(<[u8]>::to_vec));
        }
        patterns.sort();
        patterns.dedup();
        (!patterns.is_empty()).then(|| Self { patterns, automaton: OnceLock::new() })
    }

    /// The bytes of the patterns for which an automaton has yet to be built.
    pub fn unbuilt_bytes(&self) -> usize {
        let is_ready = self.patterns.len() <= FEW || self.automaton.get().is_some();
        if is_ready { 0 } else { self.patterns.iter().map(Vec::len).sum() }
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        match self.automaton() {
            Some(automaton) => automaton.is_match(text),
            None => self.patterns.iter().any(|pattern| memmem::find(text, pattern).is_some()),
        }
    }

    /// Visits every match, overlapping ones too, until `visit` breaks.
    pub fn each_match(&self, text: &[u8], mut visit: impl FnMut(Range<usize>) -> ControlFlow<()>) -> ControlFlow<()> {
        if let Some(automaton) = self.automaton() {
            return automaton.find_overlapping_iter(text).try_for_each(|found| visit(found.range()));
        }
        for pattern in &self.patterns {
            let (searcher, mut from) = (memmem::Finder::new(pattern), 0);
            while let Some(offset) = searcher.find(&text[from..]) {
                visit(from + offset..from + offset + pattern.len())?;
                from += offset + 1;
            }
        }
        ControlFlow::Continue(())
    }

    fn automaton(&self) -> Option<&AhoCorasick> {
        if self.patterns.len() <= FEW {
            return None;
        }
        // A DFA, which the builder would pick, takes a kilobyte for each byte of a secret.
        let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&self.patterns).ok();
        self.automaton.get_or_init(build).as_ref()
    }
}
