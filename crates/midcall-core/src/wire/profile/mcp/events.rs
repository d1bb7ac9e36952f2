//! A server may answer with an event stream, in which notifications come before the response.

use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The JSON-RPC response in an event stream. None for any other body, and for a stream that has none.
pub fn response_in(content_type: Option<&str>, body: &Bytes) -> Option<Bytes> {
    let media_type = content_type?.split(';').next()?;
    if !media_type.trim().eq_ignore_ascii_case("text/event-stream") {
        return None;
    }
    let mut event = Vec::new();
    for line in body.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end) {
        if let Some(data) = line.strip_prefix(b"data:") {
            event.extend_from_slice(data);
            event.push(b'\n');
        } else if line.is_empty() && is_response(&event) {
            return Some(event.into());
        } else if line.is_empty() {
            event.clear();
        }
    }
    None
}

fn is_response(event: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Message {
        result: Option<IgnoredAny>,
        error: Option<IgnoredAny>,
    }
    serde_json::from_slice(event).is_ok_and(|Message { result, error }| result.or(error).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_response_is_found_among_other_events() {
        let others = ": ping\r\n\r\nid: 1\ndata:\n\ndata: {\"method\":\"notifications/progress\"}\n\n";
        let stream = format!("{others}event: message\r\ndata: {{\"id\":1,\r\ndata: \"result\":{{}}}}\r\n\r\n");
        let kind = Some("text/event-stream; charset=utf-8");
        assert_eq!(response_in(kind, &stream.into()).unwrap(), " {\"id\":1,\n \"result\":{}}\n");
        assert_eq!(response_in(kind, &others.into()), None);
    }
}
