//! A document as one reader may see it: selected from, with parts hidden or masked, and with local times.

use std::borrow::Cow;

use super::cut;
use super::times::Retiming;
use super::wrapped::Rewritten;
use crate::json::{self, Document, Kind, Node};
use crate::mask::{MASK, Masker};
use crate::path::Marks;

/// The default one shows everything.
#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    /// Only these are kept, where they stood. None keeps all.
    pub selected: Option<&'a Marks>,
    pub hidden: Option<&'a Marks>,
    /// What is left of the strings that hold something hidden.
    pub rewritten: Option<&'a Rewritten>,
    /// Each of these is replaced by a mask.
    pub concealed: Option<&'a Marks>,
    pub maskers: &'a [&'a Masker],
    pub times: Retiming<'a>,
    /// The document has `errors`. If none of them is kept, a field says that there were some.
    pub has_errors: bool,
}

impl View<'_> {
    pub fn changes_nothing(&self) -> bool {
        let has_marks = [self.hidden, self.concealed].into_iter().flatten().any(|marks| !marks.is_empty());
        self.selected.is_none() && !has_marks && self.keeps_scalars()
    }

    #[inline]
    fn keeps_scalars(&self) -> bool {
        self.rewritten.is_none() && self.maskers.is_empty() && self.times.changes_nothing()
    }

    /// As compact JSON.
    pub fn text(&self, document: &Document) -> String {
        let (root, mut text) = (document.root(), String::new());
        if !self.write(root, &mut text) {
            text = if root.kind() == Kind::Array { "[]" } else { "{}" }.to_owned();
        }
        if self.has_errors { telling_of_errors(text) } else { text }
    }

    /// Within the model's budget.
    pub fn fit(&self, document: &Document) -> cut::Fitted {
        if self.changes_nothing() { cut::fit_document(document) } else { cut::fit_text(self.text(document)) }
    }

    /// False if the node is left out. The caller then takes back what was written.
    fn write(&self, node: Node, out: &mut String) -> bool {
        if !self.may_keep(node) {
            return false;
        }
        if self.concealed.is_some_and(|concealed| concealed.covers(node)) {
            out.extend(["\"", MASK, "\""]);
            return true;
        }
        let mut kept_any = false;
        let mut member = |key: Option<Node>, value: Node, out: &mut String| {
            let start = out.len();
            if kept_any {
                out.push(',');
            }
            if let Some(key) = key {
                self.write_scalar(key, out);
                out.push(':');
            }
            let is_kept = match key.and_then(|key| self.times.for_date_of_birth(key, value)) {
                Some(times) => Self { times, ..*self }.write(value, out),
                None => self.write(value, out),
            };
            if is_kept { kept_any = true } else { out.truncate(start) }
        };
        match node.kind() {
            Kind::Array => {
                out.push('[');
                node.items().filter(|item| self.may_keep(*item)).for_each(|item| member(None, item, out));
                out.push(']');
            }
            Kind::Object => {
                out.push('{');
                let fields = node.fields().filter(|field| self.may_keep(field.value));
                fields.for_each(|field| member(Some(field.key), field.value, out));
                out.push('}');
            }
            _ => self.write_scalar(node, out),
        }
        kept_any || self.selected.is_none_or(|selected| selected.covers(node))
    }

    #[inline]
    fn may_keep(&self, node: Node) -> bool {
        let is_hidden = self.hidden.is_some_and(|hidden| hidden.covers(node));
        !is_hidden && self.selected.is_none_or(|selected| selected.covers(node) || selected.touches(node))
    }

    fn write_scalar(&self, node: Node, out: &mut String) {
        match self.changed_text(node) {
            Some(changed) => out.push_str(&json::text(&changed)),
            None => out.push_str(&node.compact_literal()),
        }
    }

    /// The string that takes a scalar's place, if one does.
    fn changed_text(&self, node: Node) -> Option<String> {
        if self.keeps_scalars() {
            return None;
        }
        let original = node.as_text()?;
        let mask = if node.kind() == Kind::Number { Masker::number } else { Masker::text };
        let mut changed = self.rewritten.and_then(|rewritten| rewritten.text_of(node));
        for masker in self.maskers {
            if let Cow::Owned(masked) = mask(masker, changed.as_deref().unwrap_or(&original)) {
                changed = Some(masked);
            }
        }
        // Masks come first, since a time in another zone would not be found.
        let local = self.times.text(changed.as_deref().unwrap_or(&original));
        local.or(changed)
    }
}

fn telling_of_errors(object: String) -> String {
    let shows_errors =
        Document::parse(&object).is_some_and(|kept| kept.root().get("errors").is_some_and(|errors| !errors.is_empty()));
    match object.strip_prefix('{').filter(|_| !shows_errors) {
        Some("}") => r#"{"has_errors":true}"#.to_owned(),
        Some(fields) => format!(r#"{{"has_errors":true,{fields}"#),
        None => object,
    }
}

/// Text that is not JSON, through each masker in turn.
pub fn masked<'t>(text: &'t str, maskers: &[&Masker]) -> Cow<'t, str> {
    maskers.iter().fold(Cow::Borrowed(text), |text, masker| match masker.text(&text) {
        Cow::Owned(masked) => Cow::Owned(masked),
        Cow::Borrowed(_) => text,
    })
}
