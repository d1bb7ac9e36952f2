use midcall_core::document::{ParsedFile, Syntax};
use serde_json::json;

use crate::desk::{Desk, holds};

#[test]
fn the_starter_needs_no_advice_works_as_init_says_and_is_never_overwritten() {
    let desk = Desk::new();
    let init = desk.run(&["init"]);
    let suggested = |command: &str| -> Vec<_> {
        let line = init.out.lines().find(|line| line.starts_with(&format!("  midcall {command} "))).unwrap();
        line.split_whitespace().skip(1).map(|word| word.trim_matches('\'')).collect()
    };
    assert_eq!(desk.run(&suggested("check")).out, "ok: tools.yaml has 2 tools and no faults\n");
    let (_listener, url) = desk.listen(suggested("listen")[2], &[]);
    let edited = desk.read("tools.yaml").replace("7401", url.rsplit(':').next().unwrap());
    desk.write("tools.yaml", &edited);
    assert_eq!(desk.run(&suggested("call")).out, "{\"ok\":true}\n");

    assert_eq!(desk.run(&["init"]).status, 2);
    assert_eq!(desk.read("tools.yaml"), edited);
}

#[test]
fn the_schema_takes_the_starter_and_refuses_a_misspelling() {
    let desk = Desk::new();
    desk.run(&["init"]);
    let schema = jsonschema::validator_for(&desk.run(&["schema"]).out.parse().unwrap()).unwrap();
    assert!(schema.is_valid(&ParsedFile::parse(desk.read("tools.yaml").as_bytes(), Syntax::Yaml).unwrap().value));
    assert!(!schema.is_valid(&json!({"tools": [{"name": "a", "efect": "read"}]})));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        holds(&Desk::new().run(&["completions", shell]).out, &["dry-run", "junit"]);
    }
}
