//! What `hide` leaves of a string that holds XML, or JSON that is broken or stands among words.
//!
//! No path can be followed there, so fields go by their names. They are cut out where they stand, and all else stays as
//! it was written. HTML is prose, and keeps its own elements and attributes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;

use super::html;
use crate::mask::MASK;

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(Patterns::new);

/// Whether the text has a character that XML or a JSON object needs.
pub fn may_have_fields(text: &str) -> bool {
    text.contains(['<', '{'])
}

/// The text without the elements and attributes of these names, and with masks for the values of such keys.
pub fn without(text: &str, names: &[&str]) -> String {
    let Some(patterns) = &*PATTERNS else { return MASK.to_owned() };
    patterns.with_masked_values(&patterns.without_markup(text, names), names)
}

struct Patterns {
    tag: Regex,
    attribute: Regex,
    key: Regex,
    /// A value whose end is certain.
    scalar: Regex,
}

impl Patterns {
    fn new() -> Option<Self> {
        let name = r#"(?:[^\s<>/="':]+:)?(?<name>[^\s<>/="':?!]+)"#;
        Some(Self {
            tag: Regex::new(&format!(r#"</?{name}(?:"[^"<]*"|'[^'<]*'|[^<>])*>?"#)).ok()?,
            attribute: Regex::new(&format!(r#"\s{name}\s*=\s*(?:"[^"]*"?|'[^']*'?)"#)).ok()?,
            key: Regex::new(r#"[{,](?:\s|\\+[nrt])*\\*["'](?<name>[^"'\\]+)\\*["']\s*:\s*"#).ok()?,
            scalar: Regex::new(r#"\A("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[A-Za-z0-9.+-]+)\s*[,}]"#).ok()?,
        })
    }

    fn without_markup<'t>(&self, text: &'t str, names: &[&str]) -> Cow<'t, str> {
        // `Dear <name>,` is not markup.
        let is_among_words = !text.trim_start().starts_with('<');
        let is_markup = !is_among_words || text.contains("</") || text.contains("/>");
        let mut tags = self.tag.captures_iter(text).filter(|tag| !is_address(tag)).peekable();
        let Some(first) = tags.peek().filter(|_| is_markup) else { return Cow::Borrowed(text) };
        let is_html = html::is_common_element(&first["name"]);
        let is_named = |name: &str| names.iter().any(|hidden| hidden.rsplit(':').next() == Some(name));
        let unless_named = |found: &Captures| if is_named(&found["name"]) { "" } else { &found[0] }.to_owned();

        // For each hidden name, where its elements that are still open begin in `kept`.
        let mut open: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        let (mut kept, mut read_to) = (String::new(), 0);
        for tag in tags {
            let (whole, name) = (tag.get_match(), tag.name("name").map_or("", |name| name.as_str()));
            kept.push_str(&text[read_to..whole.start()]);
            read_to = whole.end();
            let is_hidden = is_named(name) && !(is_html && html::is_common_element(name));
            match whole.as_str() {
                written if !is_hidden && is_html => kept.push_str(written),
                written if !is_hidden => kept.push_str(&self.attribute.replace_all(written, unless_named)),
                written if written.starts_with("</") => {
                    let Some(start) = open.get_mut(name).and_then(Vec::pop) else { continue };
                    kept.truncate(start);
                    open.values_mut().for_each(|starts| starts.truncate(starts.partition_point(|at| *at < start)));
                }
                written if written.ends_with("/>") => {}
                written => {
                    open.entry(name).or_default().push(kept.len());
                    kept.push_str(written);
                }
            }
        }
        // In HTML a tag needs no end, and among words it may be a blank to fill in.
        match open.values().flatten().min().filter(|_| !is_html && !is_among_words) {
            Some(unclosed) => Cow::Owned([&kept[..*unclosed], MASK].concat()),
            None => Cow::Owned(kept + &text[read_to..]),
        }
    }

    fn with_masked_values(&self, text: &str, names: &[&str]) -> String {
        let (mut kept, mut rest) = (String::new(), text);
        while let Some(key) = self.key.captures_iter(rest).find(|key| names.contains(&&key["name"])) {
            let (before, value) = rest.split_at(key.get_match().end());
            kept.extend([before, MASK]);
            rest = self.end_of_value(value).map_or("", |end| &value[end..]);
        }
        kept + rest
    }

    /// Where the value ends that the text begins with, if that is certain.
    fn end_of_value(&self, text: &str) -> Option<usize> {
        if !text.starts_with(['{', '[']) {
            return Some(self.scalar.captures(text)?.get(1)?.end());
        }
        // Skipping a value does not recurse, however deep it is.
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        values.next()?.ok().map(|_| values.byte_offset())
    }
}

/// As in `Ann <ann@clinic.example>`.
fn is_address(tag: &Captures) -> bool {
    tag["name"].contains('@')
}
