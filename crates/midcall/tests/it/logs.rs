use std::net::TcpListener;

use serde_json::{Value, json};

use crate::desk::{Desk, holds, send, start};

const KEY: &str = "a-key-for-the-tests";

#[test]
fn it_reads_and_follows_beside_a_server() {
    let desk = Desk::new();
    let (_listener, url) = desk.listen("secret", &[]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let tools = json!([
        {"name": "find", "url": url, "method": "GET", "secret": "secret"},
        {"name": "slow", "url": format!("http://{}", silent.local_addr().unwrap()), "method": "GET", "execution": {"timeout_ms": 1500}},
    ]);
    desk.write("tools.json", tools.to_string());
    let serve = ["serve", "--tools", "tools.json", "--listen", "127.0.0.1:0", "--allow", "127.0.0.1"];
    let server = start(desk.command(&serve).env("MIDCALL_API_KEY", KEY).env("MIDCALL_ADMIN_KEY", KEY.repeat(2)));
    let (api, key) = (server.last_word_of("listening"), [format!("Authorization: Bearer {KEY}")]);
    let invoke = |name: &str| send(&api, "POST /v1/calls/c/invoke", &key, &json!({"name": name}).to_string());
    send(&api, "POST /v1/calls", &key, r#"{"id":"c"}"#);
    invoke("find");
    invoke("\x1b[2J");
    // Reading through the server makes it write out its log.
    send(&api, "GET /v1/invocations", &key, "");

    let printed = desk.run(&["logs"]).out;
    holds(&printed, &["ok      find", "call c", r"\u001b[2J", "unknown_tool", "hint: "]);
    assert!(printed.find("ok      find") < printed.find("unknown_tool") && !printed.contains('\x1b'));
    let only_ok: Value = desk.run(&["logs", "--status", "ok", "--json"]).out.parse().unwrap();
    assert_eq!(only_ok["name"], "find");

    let follower = desk.start(&["logs", "--follow", "-n", "1"]);
    assert!(!follower.until("hint: ").contains("ok      find"));
    std::thread::scope(|threads| {
        threads.spawn(|| invoke("slow"));
        std::thread::sleep(std::time::Duration::from_millis(100));
        invoke("find");
    });
    // The slow one began first and entered the log last.
    let mut followed = follower.until("timeout: ");
    invoke("last");
    followed += &follower.until("error   last");
    assert_eq!(followed.matches("ok      find").count(), 1, "{followed}");
}

#[test]
fn a_missing_store_is_named_and_not_created() {
    let desk = Desk::new();
    let logs = desk.run(&["logs"]);
    assert_eq!(logs.status, 2);
    holds(&logs.err, &["midcall.db"]);
    assert_eq!(desk.0.path().read_dir().unwrap().count(), 0);
}
