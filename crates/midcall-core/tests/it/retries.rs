//! Retries, redirects, the breaker and the rate limiter.

use std::sync::Arc;
use std::time::{Duration, Instant};

use midcall_core::address::Origin;
use midcall_core::breaker::{Breaker, REST, TRIP_AFTER};
use midcall_core::id::Id;
use midcall_core::rate::RateLimiter;
use midcall_core::redirect::{Hop, Redirects};
use midcall_core::retry::{FailureKind, judge};
use midcall_core::spec::{Effect, Retry};

const MILLISECOND: Duration = Duration::from_millis(1);

fn answered(statuses: &[u16]) -> Vec<FailureKind> {
    statuses.iter().map(|&status| FailureKind::Answered { status, retry_after: None }).collect()
}

fn asked_to_wait(status: u16, milliseconds: u32) -> FailureKind {
    FailureKind::Answered { status, retry_after: Some(MILLISECOND * milliseconds) }
}

#[test]
fn every_cell_of_the_retry_table() {
    // For read, idempotent, and write or once. `r`: retried. `s`: retried under `safe` alone. `d`: in doubt.
    // A `once` is retried only on `r`, whatever its `retry`.
    let rows = [
        ([answered(&[408, 425, 429]), vec![FailureKind::Unreached, asked_to_wait(503, 0)]].concat(), ["r", "r", "r"]),
        (
            [
                answered(&[500, 502, 503, 504]),
                vec![FailureKind::Lost, FailureKind::AfterRedirect, asked_to_wait(500, 0)],
            ]
            .concat(),
            ["r", "rd", "d"],
        ),
        ([answered(&[302, 303]), vec![FailureKind::TimedOut]].concat(), ["", "d", "d"]),
        (answered(&[400, 401, 404, 409, 422, 499]), ["s", "s", "s"]),
        ([answered(&[300, 301, 304, 307, 308]), vec![FailureKind::Stopped]].concat(), ["", "", ""]),
    ];
    for (failures, [read, idempotent, write]) in rows {
        let cells =
            [(Effect::Read, read), (Effect::Idempotent, idempotent), (Effect::Write, write), (Effect::Once, write)];
        for (failure, (effect, cell)) in failures.iter().flat_map(|failure| cells.map(|cell| (*failure, cell))) {
            let is_once = effect == Effect::Once;
            let safe = cell.contains('r') || (cell.contains('s') && !is_once);
            let always = if is_once { safe } else { !matches!(failure, FailureKind::TimedOut | FailureKind::Stopped) };
            for (retry, again) in [
                (Retry::Safe, safe),
                (Retry::Transient, cell.contains('r')),
                (Retry::Always, always),
                (Retry::Never, false),
            ] {
                let verdict = judge(effect, retry, failure);
                let expected =
                    (again.then_some(MILLISECOND * 500), cell.contains('d'), retry == Retry::Safe && always && !safe);
                assert_eq!(
                    (verdict.retry_in, verdict.in_doubt, verdict.held_back),
                    expected,
                    "{failure:?} {effect:?} {retry:?}"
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
        let redirects = if anywhere { Redirects::AnyOrigin } else { Redirects::SameOrigin };
        let effect = if method == "GET" { Effect::Read } else { Effect::Write };
        let next = |status| first_hop(method).follow(status, location, redirects, effect);
        let found =
            [301, 302, 303, 307, 308].map(|status| next(status).map_or("-".into(), |hop| hop.method.to_string()));
        assert_eq!(found.join(" "), methods, "{method} to {location}");
        assert_eq!(next(304), None);
    }
}

#[test]
fn trust_once_lost_is_never_regained() {
    let near = first_hop("POST").follow(307, "z?q=2#part", Redirects::AnyOrigin, Effect::Write).unwrap();
    assert_eq!((near.target.as_str(), near.trusted, near.after_acting), ("/x/z?q=2", true, false));
    let away = near.follow(302, "https://b.example/", Redirects::AnyOrigin, Effect::Write).unwrap();
    for hop in [
        away.follow(307, "/again", Redirects::AnyOrigin, Effect::Write).unwrap(),
        away.follow(307, "https://a.example/", Redirects::AnyOrigin, Effect::Write).unwrap(),
        away,
    ] {
        assert_eq!((hop.trusted, hop.after_acting), (false, true));
    }
}

#[expect(clippy::disallowed_methods, reason = "an Instant has no other source, and only offsets from it are used")]
fn some_instant() -> Instant {
    Instant::now()
}

#[test]
fn the_breaker_trips_and_then_lets_probes_through() {
    let (mut breaker, start) = (Breaker::default(), some_instant());
    for call in 0..TRIP_AFTER {
        assert!(breaker.admits(start));
        breaker.record_failure(Id(call.into()), start);
    }
    assert_eq!(
        [REST - MILLISECOND, REST, REST, REST * 2].map(|later| breaker.admits(start + later)),
        [false, true, false, true]
    );
    assert_eq!([599, 600].map(|seconds| breaker.is_stale(start + Duration::from_secs(seconds))), [false, true]);
}

#[test]
fn the_breaker_needs_failures_in_three_calls() {
    let (mut breaker, now) = (Breaker::default(), some_instant());
    (0..100).for_each(|number| breaker.record_failure(Id(number % 2), now));
    assert!(breaker.admits(now));
    breaker.record_failure(Id(2), now);
    assert!(!breaker.admits(now));
}

#[test]
fn the_rate_limit_is_a_steady_rate_and_one_seconds_burst() {
    let (mut limiter, start) = (RateLimiter::default(), some_instant());
    let admitted =
        [0, 99, 100, 600, 60_000].map(|at| (0..50).filter(|_| limiter.take(10, start + MILLISECOND * at)).count());
    assert_eq!(admitted, [10, 0, 1, 5, 10]);
}
