//! Checks a request as its receiver would, and says what can be told of a bad signature.
//!
//! A request is signed again by the code that sends, at the time it claims, so no message is defined twice.

use std::fmt;

use http::{HeaderMap, HeaderName};

use crate::id::Time;
use crate::notice::{self, AUDACT_SIGNATURE, STANDARD_ID, STANDARD_SIGNATURE, STANDARD_TIMESTAMP};
use crate::profile::{audact, retell, thunderphone, vapi};
use crate::signature::{self, CALL_ID, IDEMPOTENCY_KEY, Key, Keys, Message};
use crate::spec::EventProfile;
use crate::{json, profile};

/// How far a signed time may be from the receiver's.
pub const TOLERANCE_SECONDS: u64 = 300;

/// What is wrong with a signature.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("the header is missing: the sender has no secret for this tool, or a proxy dropped it")]
    Unsigned,
    #[error("it depends on the header {0}, which is missing")]
    Missing(HeaderName),
    #[error("its time cannot be read")]
    Malformed,
    #[error("it is genuine, but its time is {0} s from ours: a replay, or a wrong clock")]
    Stale(u64),
    #[error("the body was changed on the way: the signature fits the same JSON in its canonical form")]
    BodyReformatted,
    #[error("the secret is right, so the method, path, query or an id header was changed on the way")]
    TargetChanged,
    #[error("it does not match: the secrets differ, or the request was changed on the way")]
    Mismatch,
}

/// One signature header, and its flaw if it has one.
#[derive(Debug, PartialEq)]
pub struct Check {
    pub header: HeaderName,
    pub flaw: Option<Flaw>,
}

/// What a request's signatures show.
#[derive(Debug, PartialEq)]
pub struct Verification {
    /// The wire format that the headers belong to.
    pub profile: Option<&'static str>,
    /// One for each signature header. Never empty.
    pub checks: Vec<Check>,
}

impl Verification {
    /// Whether every signature holds.
    pub fn is_good(&self) -> bool {
        self.checks.iter().all(|check| check.flaw.is_none())
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.flaw {
            Some(flaw) => write!(f, "{}: {flaw}", self.header),
            None => write!(f, "{}: good", self.header),
        }
    }
}

#[derive(Clone, Copy)]
enum Stamp {
    None,
    /// `t=<seconds>` in the signature's header.
    Seconds,
    /// `v=<milliseconds>` in it.
    Milliseconds,
    OwnHeader,
}

#[derive(Clone, Copy)]
enum Signer {
    Midcall,
    Tool(&'static profile::Profile),
    Event(EventProfile),
}

struct Scheme {
    header: HeaderName,
    profile: &'static str,
    stamp: Stamp,
    signer: Signer,
}

/// The first that is present names the profile, so the one that every profile has comes last.
static SCHEMES: [Scheme; 8] = [
    scheme(audact::SIGNATURE, "audact", Stamp::None, Signer::Tool(&audact::PROFILE)),
    scheme(thunderphone::SIGNATURE, "thunderphone", Stamp::None, Signer::Tool(&thunderphone::PROFILE)),
    scheme(thunderphone::SIGNATURE_V2, "thunderphone", Stamp::Seconds, Signer::Tool(&thunderphone::PROFILE)),
    scheme(retell::SIGNATURE, "retell", Stamp::Milliseconds, Signer::Tool(&retell::PROFILE)),
    scheme(vapi::SECRET, "vapi", Stamp::None, Signer::Tool(&vapi::PROFILE)),
    scheme(AUDACT_SIGNATURE, "audact event", Stamp::Seconds, Signer::Event(EventProfile::Audact)),
    scheme(STANDARD_SIGNATURE, "standard event", Stamp::OwnHeader, Signer::Event(EventProfile::Standard)),
    scheme(signature::SIGNATURE, "plain", Stamp::Seconds, Signer::Midcall),
];

const fn scheme(header: HeaderName, profile: &'static str, stamp: Stamp, signer: Signer) -> Scheme {
    Scheme { header, profile, stamp, signer }
}

/// Checks every signature among `headers`. `message.now` is the receiver's time.
pub fn verify(secret: &str, headers: &HeaderMap, message: Message) -> Verification {
    let present: Vec<_> = SCHEMES.iter().filter(|scheme| headers.contains_key(&scheme.header)).collect();
    let check =
        |scheme: &&Scheme| Check { header: scheme.header.clone(), flaw: scheme.check(secret, headers, message).err() };
    let mut checks: Vec<_> = present.iter().map(check).collect();

    let body_is_genuine = checks.iter().any(|check| check.flaw.is_none() && check.header != vapi::SECRET);
    for check in checks.iter_mut().filter(|check| body_is_genuine && check.flaw == Some(Flaw::Mismatch)) {
        if [signature::SIGNATURE, thunderphone::SIGNATURE_V2].contains(&check.header) {
            check.flaw = Some(Flaw::TargetChanged);
        }
    }
    // A vendor's own request has only the vendor's signature, but one of midcall's always has midcall's too.
    let lacks_midcalls = headers.contains_key(CALL_ID) && !headers.contains_key(signature::SIGNATURE);
    if present.is_empty() || lacks_midcalls {
        checks.push(Check { header: signature::SIGNATURE, flaw: Some(Flaw::Unsigned) });
    }
    Verification { profile: present.first().map(|scheme| scheme.profile), checks }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Result<&str, Flaw> {
    headers.get(&name).and_then(|value| str::from_utf8(value.as_bytes()).ok()).ok_or(Flaw::Missing(name))
}

impl Scheme {
    fn check(&self, secret: &str, headers: &HeaderMap, received: Message) -> Result<(), Flaw> {
        let offered = text(headers, self.header.clone())?;
        let signed_at = self.signed_at(offered, headers)?.unwrap_or(received.now);
        let key = match self.signer {
            Signer::Event(EventProfile::Standard) => notice::standard_key(secret).map_err(|_| Flaw::Mismatch)?,
            _ => Key::new(secret),
        };
        let fits = |body: &[u8]| -> Result<bool, Flaw> {
            let signed = self.sign(&key, headers, Message { now: signed_at, body, ..received })?;
            let expected = self.signatures(text(&signed, self.header.clone())?).last().unwrap_or_default();
            // Comparing keyed digests leaks nothing through its timing.
            let digest = |signature: &str| key.digest(b"", &[signature.as_bytes()]);
            Ok(self.signatures(offered).any(|signature| digest(signature) == digest(expected)))
        };
        if !fits(received.body)? {
            let canonical = str::from_utf8(received.body).ok().and_then(json::parse).map(json::canonical);
            let reformatted = canonical.is_some_and(|body| fits(body.as_bytes()) == Ok(true));
            return Err(if reformatted { Flaw::BodyReformatted } else { Flaw::Mismatch });
        }
        match signed_at.seconds().abs_diff(received.now.seconds()) {
            apart if apart > TOLERANCE_SECONDS => Err(Flaw::Stale(apart)),
            _ => Ok(()),
        }
    }

    /// The parts of a header that may be a signature: there are several while secrets are in rotation.
    fn signatures<'a>(&self, value: &'a str) -> impl Iterator<Item = &'a str> {
        let separators: &[char] = match self.stamp {
            Stamp::None => &[],
            Stamp::Seconds | Stamp::Milliseconds => &[','],
            Stamp::OwnHeader => &[' '],
        };
        value.split(separators).map(str::trim)
    }

    fn signed_at(&self, value: &str, headers: &HeaderMap) -> Result<Option<Time>, Flaw> {
        let after = |prefix| self.signatures(value).find_map(|part| part.strip_prefix(prefix));
        let (digits, unit) = match self.stamp {
            Stamp::None => return Ok(None),
            Stamp::Seconds => (after("t="), 1000),
            Stamp::Milliseconds => (after("v="), 1),
            Stamp::OwnHeader => (Some(text(headers, STANDARD_TIMESTAMP)?), 1000),
        };
        let milliseconds = digits.and_then(|digits| digits.parse::<i64>().ok()?.checked_mul(unit));
        milliseconds.map(|milliseconds| Some(Time(milliseconds))).ok_or(Flaw::Malformed)
    }

    fn sign(&self, key: &Key, received: &HeaderMap, message: Message) -> Result<HeaderMap, Flaw> {
        let (keys, mut headers) = (Keys(vec![key.clone()]), HeaderMap::new());
        match self.signer {
            Signer::Midcall => {
                let value =
                    signature::midcall(&keys, message, text(received, IDEMPOTENCY_KEY)?, text(received, CALL_ID)?);
                signature::set(&mut headers, signature::SIGNATURE, value);
            }
            Signer::Tool(profile) => (profile.sign)(&mut headers, &keys, message, &Default::default()),
            Signer::Event(profile) => {
                let id = if profile == EventProfile::Standard { text(received, STANDARD_ID)? } else { "" };
                headers = notice::sign(profile, &keys, id, message);
            }
        }
        Ok(headers)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SENT: Message =
        Message { now: Time(1_800_000_000_123), method: "POST", target: "/a?b=1", body: br#"{"a":1}"# };

    fn keys() -> Keys {
        Keys(vec![Key::new("new"), Key::new("old")])
    }

    fn request(profile: &profile::Profile, message: Message) -> HeaderMap {
        let mut headers = HeaderMap::new();
        signature::set(&mut headers, IDEMPOTENCY_KEY, Some("key".into()));
        signature::set(&mut headers, CALL_ID, Some("call".into()));
        signature::set(&mut headers, signature::SIGNATURE, signature::midcall(&keys(), message, "key", "call"));
        (profile.sign)(&mut headers, &keys(), message, &Default::default());
        headers
    }

    fn flaws(secret: &str, headers: &HeaderMap, message: Message) -> Vec<Option<Flaw>> {
        verify(secret, headers, message).checks.into_iter().map(|check| check.flaw).collect()
    }

    #[test]
    fn an_event_passes_with_either_secret_in_rotation() {
        for (profile, name) in [(EventProfile::Standard, "standard event"), (EventProfile::Audact, "audact event")] {
            let headers = notice::sign(profile, &keys(), "id", SENT);
            assert_eq!(verify("new", &headers, SENT).profile, Some(name));
            assert_eq!(
                ["new", "old", "other"].map(|secret| verify(secret, &headers, SENT).is_good()),
                [true, true, false]
            );
        }
    }

    #[test]
    fn each_flaw_is_named() {
        let headers = request(&audact::PROFILE, SENT);
        let after = |seconds: i64| Message { now: Time(SENT.now.0 + seconds * 1000), ..SENT };
        assert_eq!(flaws("new", &headers, after(300)), [None, None]);
        assert_eq!(flaws("new", &headers, after(301)), [None, Some(Flaw::Stale(301))]);
        assert_eq!(flaws("new", &headers, after(-301)), [None, Some(Flaw::Stale(301))]);
        assert_eq!(flaws("new", &headers, Message { target: "/a", ..SENT }), [None, Some(Flaw::TargetChanged)]);
        assert_eq!(flaws("other", &headers, SENT), vec![Some(Flaw::Mismatch); 2]);
        let spaced = Message { body: b"{ \"a\": 1 }\n", ..SENT };
        assert_eq!(flaws("new", &headers, spaced), vec![Some(Flaw::BodyReformatted); 2]);

        let without = |name| {
            let mut headers = headers.clone();
            headers.remove(name);
            flaws("new", &headers, SENT)
        };
        assert_eq!(without(IDEMPOTENCY_KEY), [None, Some(Flaw::Missing(IDEMPOTENCY_KEY))]);
        assert_eq!(without(signature::SIGNATURE), [None, Some(Flaw::Unsigned)]);
        assert_eq!(flaws("new", &HeaderMap::new(), SENT), [Some(Flaw::Unsigned)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn every_profile_is_recognised_and_a_changed_body_fails(body: Vec<u8>, extra: u8) {
            let changed = [&body[..], &[extra]].concat();
            // An MCP request is signed as a plain one is.
            for profile in profile::PROFILES.into_iter().filter(|profile| profile.name != "mcp") {
                let message = Message { body: &body, ..SENT };
                let headers = request(profile, message);
                let verdict = verify("new", &headers, message);
                prop_assert_eq!((verdict.profile, verdict.is_good()), (Some(profile.name), true));
                let verdict = verify("new", &headers, Message { body: &changed, ..SENT });
                prop_assert!(!verdict.is_good());
            }
        }

        #[test]
        fn a_made_up_header_never_passes(value in "((t=|v=|v1=|v1,|d=)?-?[0-9]{0,20}[, ]?){0,4}") {
            for scheme in &SCHEMES {
                let mut headers = request(&profile::plain::PROFILE, SENT);
                signature::set(&mut headers, STANDARD_ID, Some("id".into()));
                signature::set(&mut headers, STANDARD_TIMESTAMP, Some(value.clone()));
                signature::set(&mut headers, scheme.header.clone(), Some(value.clone()));
                prop_assert!(!verify("new", &headers, SENT).is_good());
            }
        }
    }
}
