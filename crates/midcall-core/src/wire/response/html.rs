//! What an HTML page says and asks for.

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

use crate::json;

/// Elements whose contents a reader does not see.
const UNSEEN: [&str; 6] = ["script", "style", "template", "svg", "noscript", "iframe"];
/// Elements that may stand within a word.
const INLINE: [&str; 12] = ["a", "b", "code", "em", "font", "i", "mark", "small", "span", "strong", "sub", "u"];
const CELLS: [&str; 2] = ["td", "th"];
/// With those above, the elements that a page or a piece of one begins with. HTML's `data`, `output` and the like are
/// more often the root of an XML answer.
const OUTERMOST: [&str; 32] = [
    "html",
    "head",
    "body",
    "title",
    "meta",
    "link",
    "main",
    "header",
    "footer",
    "nav",
    "section",
    "article",
    "div",
    "p",
    "pre",
    "center",
    "blockquote",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "br",
    "hr",
    "img",
    "form",
    "input",
    "table",
    "ul",
    "ol",
    "dl",
];

/// Whether markup with this root is HTML.
pub fn may_begin_page(root: &str) -> bool {
    OUTERMOST.iter().chain(&INLINE).chain(&UNSEEN).any(|name| name.eq_ignore_ascii_case(root))
}

/// The same for a piece of a page, which may begin inside a list or a table.
pub fn is_common_element(name: &str) -> bool {
    may_begin_page(name) || ["li", "tr", "td", "th"].iter().any(|inner| inner.eq_ignore_ascii_case(name))
}

/// Without markup, styles or scripts. Each block has a line of its own.
pub fn words(page: &str) -> String {
    let mut words = Words::default();
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| {
        words.take(&event);
        None::<()>
    });
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(page, emitter).for_each(drop);
    words.text
}

/// Whether it has an `<input type="password">`.
pub fn has_password_field(page: &str) -> bool {
    let mut is_in_type = false;
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| match event {
        CallbackEvent::AttributeName { name } => {
            is_in_type = name == b"type";
            None
        }
        CallbackEvent::AttributeValue { value } if is_in_type => value.eq_ignore_ascii_case(b"password").then_some(()),
        _ => None,
    });
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(page, emitter).next().is_some()
}

#[derive(Default)]
struct Words {
    text: String,
    /// What comes before the next word.
    gap: Gap,
    /// The unseen element that is open.
    within: Option<&'static str>,
    /// The start tag being read is that element's own.
    is_opening_it: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Line,
}

impl Words {
    fn take(&mut self, event: &CallbackEvent) {
        match (event, self.within) {
            (CallbackEvent::OpenStartTag { name }, None) => {
                self.within = named(&UNSEEN, name);
                self.is_opening_it = true;
                self.part_at(name);
            }
            (CallbackEvent::CloseStartTag { self_closing }, _) => {
                if *self_closing && self.is_opening_it && self.within == Some("svg") {
                    self.within = None;
                }
                self.is_opening_it = false;
            }
            (CallbackEvent::EndTag { name }, None) => self.part_at(name),
            (CallbackEvent::EndTag { name }, Some(unseen)) if *name == unseen.as_bytes() => self.within = None,
            (CallbackEvent::String { value }, None) => json::utf8(value).chars().for_each(|next| self.push(next)),
            _ => {}
        }
    }

    fn part_at(&mut self, tag: &[u8]) {
        if named(&INLINE, tag).is_none() {
            self.gap = self.gap.max(if named(&CELLS, tag).is_some() { Gap::Space } else { Gap::Line });
        }
    }

    fn push(&mut self, character: char) {
        if character.is_whitespace() {
            self.gap = self.gap.max(Gap::Space);
            return;
        }
        match std::mem::take(&mut self.gap) {
            _ if self.text.is_empty() => {}
            Gap::None => {}
            Gap::Space => self.text.push(' '),
            Gap::Line => self.text.push('\n'),
        }
        self.text.push(character);
    }
}

fn named(names: &[&'static str], tag: &[u8]) -> Option<&'static str> {
    names.iter().copied().find(|name| name.as_bytes() == tag)
}
