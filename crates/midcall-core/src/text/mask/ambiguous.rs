//! Names that are a secret's as often as a record's, so that the value must look like a secret too.

use super::{SECRET_WORDS, is_paging_name, is_secret_field, spaced};

/// Ids and words are mostly shorter than this, and what a machine issues as a credential is not.
pub const SHORTEST_TOKEN: usize = 16;

/// Whether this names what proves a sign-in, as `access_token`, `JSESSIONID` and `connect.sid` do.
pub fn is_token_name(name: &str) -> bool {
    let letters = spaced(name).replace(' ', "");
    // Twilio's `call_sid` is a record's.
    let is_session = ["session", "sessionid", "sessid", "jwt", "auth"].iter().any(|ending| letters.ends_with(ending))
        || name.trim().rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("sid"));
    (is_session || is_secret_field(name)) && !is_paging_name(name)
}

/// The tokens in a list of cookies such as `lang=en; session=…`, which an endpoint may echo alone.
pub fn tokens_in_cookies(text: &str) -> impl Iterator<Item = &str> {
    let cookies = text.split([';', ',']).filter_map(|cookie| cookie.split_once('='));
    let cookies = cookies.map(|(name, value)| (name, value.trim().trim_matches('"')));
    cookies.filter(|(name, value)| value.len() >= SHORTEST_TOKEN && is_token_name(name)).map(|(_, value)| value)
}

/// Whether a `${name}` may hold a secret, as `WEATHER_KEY` and `CHAT_HOOK_URL` do. `CALENDAR_KEY` holds an id.
pub fn may_name_secret(name: &str) -> bool {
    let spaced = spaced(name);
    let words: Vec<_> = spaced.split_whitespace().collect();
    let is_hook = matches!(words[..], [.., "hook" | "webhook"] | [.., "hook" | "webhook", "url"]);
    is_hook || words.last().is_some_and(|word| SECRET_WORDS.contains(word)) || is_secret_field(name)
}
