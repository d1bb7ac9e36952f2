//! What `hide` leaves of a string that holds XML, or JSON that is broken or stands among words.
//!
//! No path can be followed there, so fields go by their names. They are cut out where they stand, and all else stays as
//! it was written. HTML is prose, and keeps its own elements and attributes.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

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
        let is_markup = text.trim_start().starts_with('<') || text.contains("</") || text.contains("/>");
        let Some(first) = self.tag.captures(text).filter(|_| is_markup) else { return Cow::Borrowed(text) };
        let is_html = html::may_begin_page(&first["name"]);
        let is_named = |name: &str| names.iter().any(|hidden| hidden.rsplit(':').next() == Some(name));
        let unless_named = |found: &Captures| if is_named(&found["name"]) { "" } else { &found[0] }.to_owned();

        let (mut kept, mut read_to, mut tags) = (String::new(), 0, self.tag.captures_iter(text));
        while let Some(tag) = tags.next() {
            let (whole, name) = (tag.get_match(), &tag["name"]);
            kept.push_str(&text[read_to..whole.start()]);
            read_to = whole.end();
            if is_named(name) && !(is_html && html::may_begin_page(name)) {
                let Some(end) = end_of_element(&tag, &mut tags) else { return Cow::Owned(kept + MASK) };
                read_to = end;
            } else if is_html {
                kept.push_str(whole.as_str());
            } else {
                kept.push_str(&self.attribute.replace_all(whole.as_str(), unless_named));
            }
        }
        Cow::Owned(kept + &text[read_to..])
    }

    fn with_masked_values(&self, text: &str, names: &[&str]) -> String {
        let (mut kept, mut rest) = (String::new(), text);
        while let Some(key) = self.key.captures_iter(rest).find(|key| names.contains(&&key["name"])) {
            let (before, value) = rest.split_at(key.get_match().end());
            kept.extend([before, MASK]);
            let scalar = self.scalar.captures(value).and_then(|found| found.get(1));
            rest = scalar.map_or("", |scalar| &value[scalar.end()..]);
        }
        kept + rest
    }
}

/// Takes the tags up to the one that closes `first`. None if none does.
fn end_of_element<'t>(first: &Captures, later: impl Iterator<Item = Captures<'t>>) -> Option<usize> {
    let mut depth = 0_usize;
    let mut end_if_closed = |tag: &Captures| {
        if tag[0].starts_with("</") {
            depth = depth.saturating_sub(1);
        } else if !tag[0].ends_with("/>") {
            depth += 1;
        }
        (depth == 0).then(|| tag.get_match().end())
    };
    end_if_closed(first)
        .or_else(|| later.filter(|tag| tag["name"] == first["name"]).find_map(|tag| end_if_closed(&tag)))
}
