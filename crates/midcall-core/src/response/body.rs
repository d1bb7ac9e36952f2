//! What kind of thing an endpoint sent.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::json;

pub enum Body<'a> {
    Empty,
    /// Valid, and not too deep. `compact` text can go to the model as it is.
    Json {
        text: Cow<'a, str>,
        compact: bool,
    },
    Text(Cow<'a, str>),
    Binary {
        kind: String,
        size: usize,
    },
}

impl<'a> Body<'a> {
    /// Bytes that were `cut_off` may end within a character.
    pub fn decode(bytes: &'a [u8], content_type: Option<&str>, cut_off: bool) -> Self {
        let media = || content_type.and_then(|text| text.parse::<Mime>().ok());
        let charset = content_type.filter(|text| text.contains(';')).and_then(|_| media());
        let encoding =
            charset.and_then(|media| Encoding::for_label(media.get_param(mime::CHARSET)?.as_str().as_bytes()));
        let (text, _, malformed) = encoding.unwrap_or(UTF_8).decode(bytes);
        let malformed = malformed && (!cut_off || text.trim_end_matches('\u{FFFD}').contains('\u{FFFD}'));
        if text.trim().is_empty() {
            return Self::Empty;
        }
        let outline = json::outline(text.as_bytes());
        if outline.depth <= json::MAX_DEPTH && serde_json::from_str::<IgnoredAny>(&text).is_ok() {
            return Self::Json { text, compact: outline.compact };
        }
        let kind =
            media().map_or_else(|| mime::APPLICATION_OCTET_STREAM.to_string(), |media| media.essence_str().to_owned());
        let textual = kind.starts_with("text/") || kind.ends_with("json") || kind.ends_with("xml");
        let never_text =
            ["image/", "audio/", "video/", "font/", "application/pdf"].iter().any(|start| kind.starts_with(start));
        if text.contains('\0') && malformed || !textual && (never_text || malformed || text.contains('\0')) {
            return Self::Binary { kind: json::prefix(&kind, 100).to_owned(), size: bytes.len() };
        }
        Self::Text(text)
    }
}

/// Parses the text of a [`Body::Json`]. Half a surrogate pair, which JavaScript leaves when it cuts an emoji, is
/// valid JSON that no Rust string can hold, so it becomes U+FFFD.
pub fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&without_lone_surrogates(text))).ok()
}

fn without_lone_surrogates(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let (length, lone) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, false),
            (Some(0xD800..=0xDFFF), _) => (6, true),
            _ => (2, false),
        };
        let (escape, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
        mended.push_str(if lone { "\u{FFFD}" } else { escape });
        rest = after;
    }
    mended + rest
}
