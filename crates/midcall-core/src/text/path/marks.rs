//! The parts of a document that some paths name.

use foldhash::HashSet;

use super::{Path, search};
use crate::json::Node;

/// Marks the named nodes and everything within them.
#[derive(Default)]
pub struct Marks {
    /// One for each position in the document, or none while nothing is marked. Bytes, so that they can be searched.
    marked: Vec<u8>,
}

const MARKED: u8 = 1;

impl Marks {
    pub fn of<'p>(paths: impl IntoIterator<Item = &'p Path>, root: Node) -> Self {
        let mut marks = Self::default();
        let mut mark = |node: Node| {
            marks.marked.resize(root.positions().end, 0);
            if !marks.covers(node) {
                marks.marked[node.positions()].fill(MARKED);
            }
        };
        // A tool may have a hundred sensitive names, which share one walk.
        let mut names = HashSet::default();
        for path in paths {
            match path.name_at_any_depth() {
                Some(name) => drop(names.insert(search::key_for(name, root))),
                None => path.each(root, &mut mark),
            }
        }
        if !names.is_empty() {
            for field in root.with_descendants().filter(|node| node.is_container()).flat_map(Node::fields) {
                if field.key.as_str().is_some_and(|key| names.contains(&*key)) {
                    mark(field.value);
                }
            }
        }
        marks
    }

    pub fn is_empty(&self) -> bool {
        self.marked.is_empty()
    }

    /// Whether the node is named, or is within one that is.
    #[inline]
    pub fn covers(&self, node: Node) -> bool {
        self.marked.get(node.positions().start) == Some(&MARKED)
    }

    /// Whether the node or anything within it is covered.
    #[inline]
    pub fn touches(&self, node: Node) -> bool {
        self.marked.get(node.positions()).is_some_and(|within| within.contains(&MARKED))
    }
}
