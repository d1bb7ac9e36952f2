//! Retries, redirects, the breaker and the rate allowance.

use std::sync::Arc;
use std::time::{Duration, Instant};

use midcall_core::address::Origin;
use midcall_core::breaker::{Breaker, REST, TRIP_AFTER};
use midcall_core::outcome::{Code, Outcome};
use midcall_core::rate::Allowance;
use midcall_core::redirect::Hop;
use midcall_core::retry::{Mishap, judge};
use midcall_core::spec::{Effect, Retry};

const MILLISECOND: Duration = Duration::from_millis(1);

fn answered(statuses: &[u16]) -> Vec<Mishap> {
    statuses.iter().map(|&status| Mishap::Answered { status, retry_after: None }).collect()
}

fn asked_to_wait(status: u16, milliseconds: u32) -> Mishap {
    Mishap::Answered { status, retry_after: Some(MILLISECOND * milliseconds) }
}

#[test]
fn every_cell_of_the_retry_table() {
    // For read, idempotent, and write or once. `r`: retried. `s`: retried under `safe` alone. `d`: in doubt.
    let rows = [
        ([answered(&[408, 425, 429]), vec![Mishap::Unreached, asked_to_wait(503, 0)]].concat(), ["r", "r", "r"]),
        (
            [answered(&[500, 502, 503, 504]), vec![Mishap::Lost, Mishap::AfterRedirect, asked_to_wait(500, 0)]]
                .concat(),
            ["r", "rd", "d"],
        ),
        ([answered(&[302, 303]), vec![Mishap::TimedOut]].concat(), ["", "d", "d"]),
        (answered(&[400, 401, 404, 409, 422, 499]), ["s", "s", "s"]),
        ([answered(&[300, 301, 304, 307, 308]), vec![Mishap::Stopped]].concat(), ["", "", ""]),
    ];
    for (mishaps, [read, idempotent, write]) in rows {
        let cells =
            [(Effect::Read, read), (Effect::Idempotent, idempotent), (Effect::Write, write), (Effect::Once, write)];
        for (mishap, (effect, cell)) in mishaps.iter().flat_map(|mishap| cells.map(|cell| (*mishap, cell))) {
            let always = !matches!(mishap, Mishap::TimedOut | Mishap::Stopped);
            let safe = cell.contains(['r', 's']);
            for (retry, again) in [
                (Retry::Safe, safe),
                (Retry::Transient, cell.contains('r')),
                (Retry::Always, always),
                (Retry::Never, false),
            ] {
                let verdict = judge(effect, retry, mishap);
                let expected =
                    (again.then_some(MILLISECOND * 500), cell.contains('d'), retry == Retry::Safe && always && !safe);
                assert_eq!(
                    (verdict.retry_in, verdict.in_doubt, verdict.held_back),
                    expected,
                    "{mishap:?} {effect:?} {retry:?}"
                );
            }
        }
    }
}

#[test]
fn retry_after_lengthens_the_wait() {
    assert_eq!(judge(Effect::Write, Retry::Safe, asked_to_wait(429, 2000)).retry_in, Some(MILLISECOND * 2000));
}

fn first_hop(method: &str) -> Hop {
    let origin = Arc::new(Origin::of(&"https://a.example".parse().unwrap()).unwrap());
    Hop { origin, method: method.parse().unwrap(), target: "/x/y?k=1".into(), trusted: true, after_acting: false }
}

#[test]
fn which_redirects_are_followed() {
    // The next method for 301, 302, 303, 307 and 308.
    for (method, location, anywhere, methods) in [
        ("GET", "z", false, "GET GET GET GET GET"),
        ("POST", "https://A.example:443/z", false, "- - - POST POST"),
        ("POST", "/z", true, "- GET GET POST POST"),
        ("GET", "https://b.example/", false, "- - - - -"),
        ("GET", "https://a.example:444/", false, "- - - - -"),
        ("GET", "//b.example/", true, "GET GET GET GET GET"),
        ("POST", "https://b.example/", true, "- GET GET - -"),
        ("GET", "http://a.example/", true, "- - - - -"),
        ("GET", "https://u:p@a.example/", true, "- - - - -"),
        ("GET", "file:///etc/hosts", true, "- - - - -"),
    ] {
        let next = |status| first_hop(method).follow(status, location, anywhere, method != "GET");
        let found =
            [301, 302, 303, 307, 308].map(|status| next(status).map_or("-".into(), |hop| hop.method.to_string()));
        assert_eq!(found.join(" "), methods, "{method} to {location}");
        assert_eq!(next(304), None);
    }
}

#[test]
fn trust_once_lost_is_never_regained() {
    let near = first_hop("POST").follow(307, "z?q=2#part", true, true).unwrap();
    assert_eq!((near.target.as_str(), near.trusted, near.after_acting), ("/x/z?q=2", true, false));
    let away = near.follow(302, "https://b.example/", true, true).unwrap();
    for hop in [
        away.follow(307, "/again", true, true).unwrap(),
        away.follow(307, "https://a.example/", true, true).unwrap(),
        away,
    ] {
        assert_eq!((hop.trusted, hop.after_acting), (false, true));
    }
}

#[expect(clippy::disallowed_methods, reason = "an Instant has no other source, and only offsets from it are used")]
fn some_instant() -> Instant {
    Instant::now()
}

fn refusal(status: u16) -> Outcome {
    Outcome { http_status: Some(status), ..Outcome::error(Code::HttpError) }
}

#[test]
fn the_breaker_trips_probes_and_closes() {
    let (mut breaker, start) = (Breaker::default(), some_instant());
    for _ in 0..TRIP_AFTER {
        assert!(breaker.admits(start));
        breaker.record(&refusal(503), start);
    }
    assert_eq!(
        [REST - MILLISECOND, REST, REST, REST * 2].map(|later| breaker.admits(start + later)),
        [false, true, false, true]
    );
    breaker.record(&refusal(404), start + REST * 2);
    assert!(breaker.admits(start + REST * 2) && breaker.is_healthy());
}

#[test]
fn only_the_servers_own_failures_count() {
    for (code, counts) in [
        (Code::ConnectFailed, true),
        (Code::ConnectionLost, true),
        (Code::Timeout, true),
        (Code::InvalidArguments, false),
        (Code::Cancelled, false),
        (Code::BlockedAddress, false),
        (Code::CircuitOpen, false),
    ] {
        let (mut breaker, now) = (Breaker::default(), some_instant());
        (1..TRIP_AFTER).for_each(|_| breaker.record(&refusal(500), now));
        breaker.record(&Outcome::error(code), now);
        assert_eq!((breaker.admits(now), breaker.is_healthy()), (!counts, false), "{code}");
    }
}

#[test]
fn the_allowance_is_a_steady_rate_and_one_seconds_burst() {
    let (mut allowance, start) = (Allowance::default(), some_instant());
    let admitted =
        [0, 99, 100, 600, 60_000].map(|at| (0..50).filter(|_| allowance.take(10, start + MILLISECOND * at)).count());
    assert_eq!(admitted, [10, 0, 1, 5, 10]);
}
