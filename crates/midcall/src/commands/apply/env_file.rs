//! Files of `NAME=value` lines.
//!
//! Shells, Docker and dotenv libraries each read these their own way, and a key that is read wrongly shows only when a
//! caller's request fails. So a value is taken as it is typed, and one that could mean two things is refused.

use midcall_core::document::CURLY_QUOTES;
use midcall_core::fault::Faults;

/// Why an entry is refused. It never repeats the value, which is likely to be a secret.
type Problem = &'static str;

const DOLLAR: Problem = "a `$` could mean a variable, and none is read here; write the value out, in single quotes";
const BACKSLASH: Problem = "a backslash could be an escape; put the value in single quotes";
const UNCLOSED: Problem = "the value's opening quote is not closed";

/// The names and their values, in order.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, Faults> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut entries, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let after = if rest.starts_with('#') {
            first_line(rest).1
        } else {
            let line = || text[..text.len() - rest.len()].matches('\n').count() + 1;
            let (name, value, after) = entry(rest).map_err(|problem| Faults::one(Some(line()), problem))?;
            entries.push((name.into(), value));
            after
        };
        rest = after.trim_start();
    }
    Ok(entries)
}

/// The name and the value that the text begins with, and the lines after them.
fn entry(text: &str) -> Result<(&str, String, &str), Problem> {
    let (name, written) = assignment(text).ok_or("this is not a `NAME=value` line")?;
    let mut quoted = written.trim_start_matches(|c: char| c.is_whitespace() && c != '\n').chars();
    let (value, after) = match quoted.next() {
        Some('\'') => quoted.as_str().split_once('\'').map(|(value, after)| (value.into(), after)).ok_or(UNCLOSED)?,
        Some('"') => double_quoted(quoted.as_str())?,
        _ => {
            let (line, after) = first_line(written);
            return Ok((name, unquoted(line)?.into(), after));
        }
    };
    // A PEM key's last line may end in `=`, but has nothing after that.
    let is_entry = |line: &str| assignment(line).is_some_and(|(_, value)| !value.trim_matches('=').is_empty());
    if value.lines().skip(1).any(is_entry) {
        return Err(UNCLOSED);
    }
    let (remark, after) = first_line(after);
    if !remark.trim().is_empty() && !remark.trim_start().starts_with('#') {
        return Err("text follows the closing quote; put the whole value in one pair of quotes that it does not hold");
    }
    Ok((name, value, after))
}

/// The name, and all that follows its `=`.
fn assignment(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.split_once('=').filter(|(name, _)| !name.contains('\n'))?;
    let name = name.trim().strip_prefix("export ").unwrap_or(name).trim();
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
    is_name.then_some((name, rest))
}

fn unquoted(line: &str) -> Result<&str, Problem> {
    let is_comment = |at: &usize| line[..*at].ends_with(char::is_whitespace);
    let (value, comment) =
        line.split_at(line.match_indices('#').map(|(at, _)| at).find(is_comment).unwrap_or(line.len()));
    let value = value.trim();
    let is_at_an_end = |quotes: &[char]| value.starts_with(quotes) || value.ends_with(quotes);
    let may_be_the_value = value.is_empty() && comment.chars().nth(1).is_some_and(|next| !next.is_whitespace());
    let problems = [
        (may_be_the_value, "a `#` after a space could begin a comment; put the value in single quotes"),
        (is_at_an_end(&CURLY_QUOTES), "the value is in curly quotes; use straight ones"),
        (
            is_at_an_end(&['\'', '"', '`']),
            "the value has a stray quote at one end; put it in a pair of straight quotes",
        ),
        (value.contains('$'), DOLLAR),
        (value.contains('\\'), BACKSLASH),
        (value.contains(char::is_whitespace), "the value has a space; put it in single quotes"),
    ];
    problems.into_iter().find(|(applies, _)| *applies).map_or(Ok(value), |(_, problem)| Err(problem))
}

/// The value up to its closing quote, and what follows that.
fn double_quoted(text: &str) -> Result<(String, &str), Problem> {
    // A key copied from JSON has `\n` for its line breaks. Anywhere else, `DOM\nick` is as likely.
    let is_pem = text.starts_with("-----BEGIN ");
    let (mut value, mut rest) = (String::new(), text.chars());
    loop {
        match rest.next().ok_or(UNCLOSED)? {
            '"' => return Ok((value, rest.as_str())),
            '$' => return Err(DOLLAR),
            '\\' => value.push(match rest.next() {
                Some(escaped @ ('"' | '$' | '\\')) => escaped,
                Some('n') if is_pem => '\n',
                Some('r') if is_pem => '\r',
                _ => return Err(BACKSLASH),
            }),
            other => value.push(other),
        }
    }
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}
