//! A tool's `fail_when`.

use crate::json::{Document, Kind, Node, Shape};
use crate::path::Path;

/// Something in a 2xx answer that makes it a failure.
pub struct FailureSign {
    pub path: Path,
    pub test: FailureTest,
    /// What the model is told, in place of the answer.
    pub message: Option<String>,
}

/// What a [`FailureSign`] looks for at its path.
pub enum FailureTest {
    /// Any value but null, false, 0 or an empty one.
    Truthy,
    Equals(Document<'static>),
    /// No value, or only null.
    Absent,
}

impl FailureSign {
    pub(super) fn is_in(&self, root: Node) -> bool {
        let mut found = false;
        self.path.each(root, |node| {
            let is_xml = root.document().shape == Shape::Xml;
            // An element that has attributes still equals its text.
            let compares_text =
                is_xml && matches!(&self.test, FailureTest::Equals(value) if !value.root().is_container());
            let node = compares_text.then(|| node.get("#text")).flatten().unwrap_or(node);
            // In XML, numbers and booleans are text too.
            let text = node.as_str().filter(|text| is_xml && !text.starts_with(['{', '[', '"']));
            let typed = text.as_deref().and_then(Document::parse);
            let typed = typed.as_ref().map_or(node, Document::root);
            found |= match &self.test {
                FailureTest::Truthy => !typed.is_empty() && typed.literal() != "false" && typed.as_f64() != Some(0.0),
                FailureTest::Equals(value) => node.equals(value.root()) || typed.equals(value.root()),
                FailureTest::Absent => node.kind() != Kind::Null,
            };
        });
        if self.is_absence() { !found } else { found }
    }

    pub(super) fn is_absence(&self) -> bool {
        matches!(self.test, FailureTest::Absent)
    }
}
