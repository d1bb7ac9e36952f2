//! The parts of a document that some paths name.

use std::iter::repeat;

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
        Self::with_floating(paths, [], root)
    }

    /// The `floating` paths may start at any object or list.
    pub fn with_floating<'p>(
        paths: impl IntoIterator<Item = &'p Path>,
        floating: impl IntoIterator<Item = &'p Path>,
        root: Node,
    ) -> Self {
        let mut marks = Self::default();
        let containers = || root.with_descendants().filter(|node| node.is_container());
        let mut mark = |node: Node| {
            marks.marked.resize(root.positions().end, 0);
            if !marks.covers(node) {
                marks.marked[node.positions()].fill(MARKED);
            }
        };
        // A tool may have a hundred sensitive names, which share one walk.
        let mut names = HashSet::default();
        for (path, floats) in paths.into_iter().zip(repeat(false)).chain(floating.into_iter().zip(repeat(true))) {
            match path.name_at_any_depth() {
                Some(name) => drop(names.insert(search::key_for(name, root))),
                None if floats => containers().for_each(|start| path.each(start, &mut mark)),
                None => path.each(root, &mut mark),
            }
        }
        if !names.is_empty() {
            for field in containers().flat_map(Node::fields) {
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
