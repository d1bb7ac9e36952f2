//! Names that are a secret's as often as a record's, so that the value must look like a secret too.

use super::{SECRET_WORDS, SHORTEST_SECRET_CODE, is_paging_name, is_secret_field, spaced};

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

/// Whether an answer's header or query parameter holds an API's key. Most that are called `…-Key` name a record, and
/// their values are as long.
pub fn is_api_key(name: &str, value: &str) -> bool {
    let letters = spaced(name).replace(' ', "");
    let may_be_key = matches!(&*letters, "key" | "code")
        || ["subscriptionkey", "functionskey", "masterkey"].iter().any(|ending| letters.ends_with(ending));
    let is_one_piece = value.chars().all(|character| character.is_ascii_alphanumeric() || "-_=".contains(character));
    let has_both_cases = value.contains(char::is_uppercase) && value.contains(char::is_lowercase);
    let is_uuid_or_slug = value.contains('-') && !has_both_cases;
    may_be_key && value.len() >= SHORTEST_SECRET_CODE && is_one_piece && !is_uuid_or_slug
}

/// Whether `${name}` is a secret wherever it stands. `PROJECT_KEY=PLATFORM` and `AUTH_REALM` are not.
pub fn is_secret_in_environment(name: &str, value: &str) -> bool {
    let words = spaced(name);
    let last_word = words.split_whitespace().next_back().unwrap_or_default();
    let may_be_secret = SECRET_WORDS.contains(&last_word) || last_word == "webhook";
    is_secret_field(name) || (may_be_secret && value.len() >= SHORTEST_TOKEN)
}
