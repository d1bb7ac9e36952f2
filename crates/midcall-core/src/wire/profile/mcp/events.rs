//! A server may answer with an event stream, in which notifications come before the response.

use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The JSON-RPC response in an event stream. None for any other body, and for a stream that has none.
pub fn response_in(content_type: Option<&str>, body: &Bytes) -> Option<Bytes> {
    let mut stream = EventStream::of(content_type)?;
    // The last event may lack the empty line that ends it.
    (stream.has_response(body) || is_response(&stream.event)).then(|| stream.event.into())
}

/// The search of a stream that may still be arriving.
#[derive(Default)]
pub struct EventStream {
    searched: usize,
    line_start: usize,
    /// The data of the event so far.
    event: Vec<u8>,
}

impl EventStream {
    /// None for any other kind of body.
    pub fn of(content_type: Option<&str>) -> Option<Self> {
        let media_type = content_type?.split(';').next()?;
        media_type.trim().eq_ignore_ascii_case("text/event-stream").then(Self::default)
    }

    /// Given all that has come, of which it searches what is new.
    pub fn has_response(&mut self, stream: &[u8]) -> bool {
        let from = std::mem::replace(&mut self.searched, stream.len());
        for end in memchr::memchr_iter(b'\n', &stream[from..]).map(|offset| from + offset) {
            let line = stream[std::mem::replace(&mut self.line_start, end + 1)..end].trim_ascii_end();
            if let Some(data) = line.strip_prefix(b"data:") {
                self.event.extend_from_slice(data);
                self.event.push(b'\n');
            } else if line.is_empty() && is_response(&self.event) {
                return true;
            } else if line.is_empty() {
                self.event.clear();
            }
        }
        false
    }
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
        assert!(response_in(kind, &"data: {\"result\":{}}\n".into()).is_some());
    }

    #[test]
    fn a_stream_has_its_response_once_the_last_byte_has_come() {
        let (stream, mut search) = (b": ping\n\ndata: {\"result\":{}}\r\n\r\n", EventStream::default());
        assert_eq!((0..=stream.len()).find(|length| search.has_response(&stream[..*length])), Some(stream.len()));
    }
}
