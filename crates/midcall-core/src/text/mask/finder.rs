//! Finds any of a set of byte strings.

use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memmem;

/// Longer values are sought piece by piece, which bounds how many matches can end at one place.
const LONGEST_PIECE: usize = 64;
/// Up to this many are sought one after another, which needs no automaton.
const FEW: usize = 8;

/// Cheap to make. What searches is built when it is first used.
#[derive(Clone, Debug)]
pub struct Finder {
    patterns: Vec<Vec<u8>>,
    searcher: OnceLock<Searcher>,
}

#[derive(Clone, Debug)]
enum Searcher {
    OneByOne(Vec<memmem::Finder<'static>>),
    AllAtOnce(AhoCorasick),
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
        (!patterns.is_empty()).then(|| Self { patterns, searcher: OnceLock::new() })
    }

    /// The bytes of the patterns for which an automaton has yet to be built.
    pub fn unbuilt_bytes(&self) -> usize {
        let is_ready = self.patterns.len() <= FEW || self.searcher.get().is_some();
        if is_ready { 0 } else { self.patterns.iter().map(Vec::len).sum() }
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        match self.searcher() {
            Searcher::AllAtOnce(automaton) => automaton.is_match(text),
            Searcher::OneByOne(finders) => finders.iter().any(|finder| finder.find(text).is_some()),
        }
    }

    /// Visits every match, overlapping ones too, until `visit` breaks.
    pub fn each_match(&self, text: &[u8], mut visit: impl FnMut(Range<usize>) -> ControlFlow<()>) -> ControlFlow<()> {
        let finders = match self.searcher() {
            Searcher::AllAtOnce(automaton) => {
                return automaton.find_overlapping_iter(text).try_for_each(|found| visit(found.range()));
            }
            Searcher::OneByOne(finders) => finders,
        };
        for finder in finders {
            let mut from = 0;
            while let Some(offset) = finder.find(&text[from..]) {
                visit(from + offset..from + offset + finder.needle().len())?;
                from += offset + 1;
            }
        }
        ControlFlow::Continue(())
    }

    fn searcher(&self) -> &Searcher {
        // A DFA, which the builder would pick, takes a kilobyte for each byte of a secret.
        let automaton = || AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&self.patterns).ok();
        let finders = || self.patterns.iter().map(|pattern| memmem::Finder::new(pattern).into_owned()).collect();
        self.searcher.get_or_init(|| match (self.patterns.len() > FEW).then(automaton).flatten() {
            Some(automaton) => Searcher::AllAtOnce(automaton),
            None => Searcher::OneByOne(finders()),
        })
    }
}
