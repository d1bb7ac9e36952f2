use serde_json::Value;

use crate::desk::{Desk, finish, holds, send};

#[test]
fn it_puts_the_model_right_books_once_and_leaves_nothing_behind() {
    let desk = Desk::new();
    let demo = desk.run(&["demo"]);
    assert_eq!((demo.status, demo.err.as_str()), (0, ""));
    holds(&demo.out, &["X-Signature is good", "interrupts", "already_done", "number is A1", "at the clinic: 1."]);
    holds(&demo.out, &["T11:30\", \"", "Shall I book ", " at 11:30 AM?"]);
    assert_eq!(demo.out.matches("POST /appointments/book").count(), 1);
    assert!(demo.out.lines().count() <= 36, "{}", demo.out);
    assert_eq!(desk.0.path().read_dir().unwrap().count(), 0);
}

#[test]
fn colour_is_for_those_who_ask() {
    let desk = Desk::new();
    let is_coloured = |variables: &[&str]| {
        finish(desk.command(&["demo"]).envs(variables.iter().map(|name| (name, "1")))).out.contains('\x1b')
    };
    assert_eq!([&[][..], &["CLICOLOR_FORCE"], &["CLICOLOR_FORCE", "NO_COLOR"]].map(is_coloured), [false, true, false]);
}

#[test]
fn its_console_has_a_failure_a_write_in_doubt_and_deliveries() {
    let desk = Desk::new();
    let demo = desk.start(&["demo", "--console"]);
    let url = demo.last_word_of("Open the console").replace("/console", "");
    let key = [format!("Authorization: Bearer {}", demo.last_word_of("Sign in"))];
    let list = |route: &str, field: &str| {
        let page: Value = send(&url, &format!("GET /v1/{route}"), &key, "").1.parse().unwrap();
        page["data"].as_array().unwrap().iter().map(|item| item[field].clone()).collect::<Vec<_>>()
    };
    let failed = list("invocations?status=error", "name");
    assert!(["check_insurance", "search_appointments"].iter().all(|name| failed.contains(&(*name).into())));
    assert_eq!(list("invocations?status=unknown", "name"), ["text_confirmation"]);
    assert!(list("deliveries", "type").contains(&"tool.completed".into()));

    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("console");
    let mut unread = vec![folder.clone()];
    while let Some(file) = unread.pop() {
        let is_for_the_type_checker = file.extension().is_some_and(|ending| ending == "ts" || ending == "json");
        if file.is_dir() {
            unread.extend(file.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if !is_for_the_type_checker {
            let path = format!("/console/{}", file.strip_prefix(&folder).unwrap().display()).replace("/index.html", "");
            assert_eq!(send(&url, &format!("GET {path}"), &[], ""), (200, std::fs::read_to_string(file).unwrap()));
        }
    }
    assert_eq!(send(&url, "GET /console/..%2FCargo.toml", &[], "").0, 404);
}
