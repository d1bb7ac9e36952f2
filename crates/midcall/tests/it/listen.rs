use midcall_core::signature::Key;
use serde_json::json;

use crate::desk::{Desk, Finished, holds, send};

const SECRET: &str = "the-right-secret";

fn call(desk: &Desk, url: &str, profile: &str, secret: &str) -> Finished {
    let tool = json!({
        "name": "note", "url": format!("{url}/notes?v=1"), "profile": profile, "secret": secret,
        "headers": {"X-Api-Key": "a-credential"}, "parameters": {"type": "object"}, "execution": {"retry": "never"},
    });
    desk.write("tool.json", tool.to_string());
    desk.run(&["call", "tool.json", "note", r#"{"text":"hello"}"#, "--allow", "127.0.0.1"])
}

#[test]
fn it_recognises_each_profile_refuses_another_secret_and_shows_none() {
    let desk = Desk::new();
    let (listener, url) = desk.listen(SECRET, &[]);
    // A listener is no MCP server, so it would never get past the handshake.
    for profile in midcall_core::profile::names().into_iter().filter(|name| *name != "mcp") {
        assert_eq!(call(&desk, &url, profile, SECRET).status, 0);
        let printed = listener.until("answered 200");
        holds(&printed, &["POST /notes?v=1", &format!("profile: {profile}"), "hello", "Midcall-Signature is good"]);

        holds(&call(&desk, &url, profile, "another-secret").out, &["401"]);
        let printed = printed + &listener.until("answered 401");
        holds(&printed, &["the secrets differ"]);
        assert!([SECRET, "another-secret", "a-credential"].iter().all(|secret| !printed.contains(secret)), "{printed}");
    }
}

#[test]
fn it_says_what_is_wrong_and_escapes_what_it_prints() {
    let desk = Desk::new();
    let (listener, url) = desk.listen(SECRET, &[]);
    let sign = |text: &str| Key::new(SECRET).hex(b"", &[text.as_bytes()]);
    for (header, body, status, said) in [
        (format!("X-Signature: {}", sign("\x1b[2J")), "\x1b[2J", 200, r"\u001b[2J"),
        (format!("X-Signature: {}", sign(r#"{"a":1}"#)), r#"{"a": 1}"#, 401, "the body was changed"),
        (format!("X-Audact-Signature: t=1000,v1={}", sign("1000.{}")), "{}", 401, "a replay, or a wrong clock"),
        ("Midcall-Signature: t=1,v1=00".into(), "{}", 401, "idempotency-key, which is missing"),
        ("Accept: */*".into(), "{}", 401, "the header is missing"),
    ] {
        assert_eq!(send(&url, "POST /", &[header], body).0, status);
        holds(&listener.until("answered"), &[said]);
    }
}

#[test]
fn it_forwards_only_good_requests_with_their_signatures_intact() {
    let desk = Desk::new();
    let (behind, behind_url) = desk.listen(SECRET, &[]);
    let (front, url) = desk.listen(SECRET, &["--forward", &behind_url]);
    assert_eq!(call(&desk, &url, "audact", "another-secret").status, 1);
    assert_eq!(call(&desk, &url, "thunderphone", SECRET).status, 0);
    let printed = behind.until("answered");
    holds(&printed, &["X-ThunderPhone-Signature-V2 is good", "answered 200"]);

    drop(behind);
    holds(&call(&desk, &url, "audact", SECRET).out, &["502"]);
    holds(&front.until("answered 502"), &["failed"]);
    assert_eq!(desk.run(&["listen", "--secret", SECRET, "--forward", "http://localhost:1/path"]).status, 2);
}
