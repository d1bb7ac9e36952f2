//! Others' URLs, made fit for a tools file.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::Url;

const UNSAFE: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}').add(b'\\').add(b'|').add(b'^');

/// The URL, if it is a plain http or https one.
pub fn absolute(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let is_plain = url.username().is_empty() && url.password().is_none() && url.query().is_none();
    let host_is_plain = url.host_str()?.chars().all(|c| c.is_ascii_alphanumeric() || "-._[]:".contains(c));
    let text = &url[..url::Position::AfterPath];
    (is_plain && host_is_plain && matches!(url.scheme(), "http" | "https")).then(|| literal(text))
}

/// Text for a tool's URL, in which nothing is a placeholder, even with `{argument}` after it.
pub fn literal(text: &str) -> String {
    let encoded = utf8_percent_encode(text, UNSAFE).to_string();
    encoded.strip_suffix('$').map(|rest| format!("{rest}%24")).unwrap_or(encoded)
}
