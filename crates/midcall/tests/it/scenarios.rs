use crate::desk::{Desk, finish, holds};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const TOOLS: &str = "
defaults: {secret: the-right-secret, parameters: {type: object}, execution: {retry: transient}}
tools:
  - {name: find, method: GET, url: '${URL}/find', headers: {X-Api-Key: a-credential}}
  - {name: hurried, url: '${URL}/hurried', execution: {timeout_ms: 1000}}
  - {name: later, url: '${URL}/later', execution: {background: true}}
";

/// Its steps begin at line 4.
fn with_steps(steps: &[&str]) -> Desk {
    let desk = Desk::new();
    desk.write("tools.yaml", TOOLS);
    let steps = steps.join("\n  - ");
    desk.write("s.yaml", format!("tools: tools.yaml\nenv: {{URL: 'https://127.0.0.1:1'}}\nsteps:\n  - {steps}"));
    desk
}

#[test]
fn the_clinics_scenario_and_the_manuals_pass_offline_from_anywhere() {
    let desk = Desk::new();
    desk.run(&["init"]);
    let manual = std::fs::read_to_string(format!("{REPOSITORY}/docs/command.md")).unwrap();
    desk.write("manual.yaml", manual.split("```yaml").nth(1).unwrap().split("```").next().unwrap());
    let test = desk.run(&["test", &format!("{REPOSITORY}/examples/clinic/scenario.yaml"), "manual.yaml"]);
    holds(&(test.out + &test.err), &["9 passed, 0 failed"]);
    assert_eq!(test.status, 0);
}

#[test]
fn differences_have_their_lines_and_reach_junit_without_secrets() {
    let desk = with_steps(&[
        "{invoke: find, arguments: {a: [1, 2]}, answer: {body: hi}, expect: {output: {data: hi}, requests: [{query: {a: ['1', '2']}}]}}",
        "{invoke: find, about: <wrong>, answer: {body: {n: 2}}, expect: {output: {n: 1}, requests: [{headers: {X-Api-Key: x}}]}}",
        "{invoke: find, answer: {status: 404}, faults: [{slow_ms: 1}, dropped]}",
        "{invoke: hurried}",
    ]);
    let test = desk.run(&["test", "s.yaml", "--junit", "out.xml"]);
    assert_eq!(test.status, 1, "{}", test.err);
    holds(
        &test.out,
        &[
            "s.yaml:5: steps[1].expect.output.n: expected 1, got 2",
            r#"x-api-key: expected "x", got "***""#,
            r#"s.yaml:6: steps[2].expect.status: expected "ok", got "error" (http_error"#,
            "steps[2].faults: 1 of them met no request",
            "s.yaml:7: steps[3]: `hurried` sent a request and has no canned answer",
            "1 passed, 3 failed",
        ],
    );
    holds(&desk.read("out.xml"), &[r#"tests="4""#, r#"failures="3""#, "&lt;wrong&gt;", "expected 1, got 2"]);
}

#[test]
fn a_report_shows_no_secret_of_the_call_or_of_the_environment() {
    let desk = Desk::new();
    desk.write(
        "tools.yaml",
        "
defaults: {profile: plain}
tools:
  - {name: log_in, url: '${HOOK}', headers: {X-Site: '${SITE}', X-Api-Key: s3cr3t}, response_vars: [{name: pass, json_path: pass}]}
  - {name: note, url: '${URL}/note', request: {body: {given: '{{given}}', pass: '{{pass}}', day: '{{day}}'}}}
  - {name: find, url: '${URL}/find?key={{pass}}', auth: {type: bearer, token: '{{given}}'}}
",
    );
    desk.write(
        "s.yaml",
        "
tools: tools.yaml
env: {URL: 'https://127.0.0.1:1'}
call: {vars: {given: s3cr3t-of-the-call, day: Monday}}
answers: {log_in: {body: {pass: s3cr3t-of-an-answer}}, note: {}, find: {}}
steps:
  - {invoke: log_in, expect: {requests: []}}
  - {invoke: note, expect: {requests: []}}
  - {invoke: find, expect: {requests: [{headers: {authorization: x}, query: {key: x}}]}}
",
    );
    let environment = [("HOOK", "https://127.0.0.1:1/hooks/private-path?k=private-query"), ("SITE", "private-site")];
    let test = finish(desk.command(&["test", "s.yaml", "--junit", "out.xml"]).envs(environment));
    holds(&test.out, &["0 passed, 3 failed", r#""x-site":"***""#, r#"got "***""#, "Monday"]);
    let report = test.out + &test.err + &desk.read("out.xml");
    for hidden in ["s3cr3t", "of-the-call", "of-an-answer", "private-", "midcall-test"] {
        assert!(!report.contains(hidden), "{report}");
    }
}

#[test]
fn faults_meet_the_engines_real_rules() {
    let desk = with_steps(&[
        "{invoke: find, answer: {}, faults: [dropped, {status: 503}], expect: {requests: [{}, {}, {}]}}",
        "{invoke: find, answer: {}, interrupt: true, faults: [{slow_ms: 60000}], expect: {error: cancelled}}",
        "{invoke: hurried, answer: {}, faults: [{slow_ms: 60000}], expect: {status: unknown, error: timeout}}",
        "{invoke: later, answer: {body: [1]}, expect: {output: [1]}}",
    ]);
    let test = desk.run(&["test", "s.yaml"]);
    holds(&(test.out + &test.err), &["4 passed, 0 failed"]);
}

#[test]
fn a_scenario_sees_the_requests_of_steps_and_names_the_guard_that_refused() {
    let desk = Desk::new();
    let tools = "
defaults: {url: 'https://127.0.0.1:1/'}
agents: {desk: {tools: [both]}}
tools:
  - {name: first}
  - {name: second}
  - {name: both, steps: [{tool: first}, {tool: second}], guard: {at_most: 1}}
";
    let scenario = "
tools: tools.yaml
call: {agent: desk}
answers: {first: {}, second: {}}
steps:
  - {invoke: both, turn: 1, expect: {requests: [{tool: first}, {tool: second}]}}
  - {invoke: both, turn: 2, expect: {guard: rules}}
  - {invoke: both, call: {}, answers: {second: {status: 409}}, expect: {error: partly_done}}
";
    desk.write("tools.yaml", tools);
    desk.write("s.yaml", scenario);
    let test = desk.run(&["test", "s.yaml"]);
    holds(
        &(test.out + &test.err),
        &[r#"s.yaml:7: steps[1].expect.guard: expected "rules", got "at_most""#, "2 passed"],
    );
}

#[test]
fn the_starters_guards_hold_once_they_are_all_switched_on() {
    let desk = Desk::new();
    desk.run(&["init"]);
    desk.write("tools.yaml", desk.read("tools.yaml").replace("# from:", "from:").replace("# confirm:", "confirm:"));
    let scenario = "
tools: tools.yaml
now: 2030-01-31T08:00:00Z
answers: {search_appointments: {body: {slots: ['09:00']}}, book_appointment: {}}
steps:
  - {invoke: search_appointments, arguments: {date: '2030-01-30'}, expect: {guard: rules}}
  - {invoke: search_appointments, arguments: {date: '2030-01-31'}}
  - {invoke: book_appointment, arguments: {slot: '10:00'}, expect: {guard: from}}
  - {invoke: book_appointment, arguments: {slot: '09:00'}, turn: 1, expect: {guard: confirm}}
  - {invoke: book_appointment, arguments: {slot: '09:00'}, turn: 2}
";
    desk.write("s.yaml", scenario);
    let test = desk.run(&["test", "s.yaml"]);
    holds(&(test.out + &test.err), &["5 passed, 0 failed"]);
}

#[test]
fn call_shows_a_question_and_answers_it_when_told_to() {
    let desk = Desk::new();
    let (_listener, url) = desk.listen("the-right-secret", &[]);
    desk.write(
        "tools.yaml",
        format!("{{name: pay, url: '{url}', secret: the-right-secret, guard: {{confirm: Pay now}}}}"),
    );
    let call = |flags: &[&str]| desk.run(&[&["call", "tools.yaml", "pay", "--allow", "127.0.0.1"], flags].concat());
    let asked = call(&[]);
    assert_eq!(asked.status, 1);
    holds(&(asked.out + &asked.err), &["Pay now", "--yes"]);
    assert_eq!(call(&["--yes"]).out, "{\"ok\":true}\n");
}

#[test]
fn live_requests_pass_the_address_check_and_keep_their_signatures() {
    let desk =
        with_steps(&["{invoke: find, answer: {body: canned}, faults: [{status: 500}], expect: {output: {ok: true}}}"]);
    let (listener, url) = desk.listen("the-right-secret", &[]);
    let live = |flags: &[&str]| finish(desk.command(&["test", "s.yaml", "--live"]).args(flags).env("URL", &url));
    holds(&live(&[]).out, &["--allow 127.0.0.1", "1 failed"]);
    holds(&live(&["--allow", "127.0.0.1"]).out, &["1 passed"]);
    let printed = listener.until("answered 200");
    assert!(!printed.contains("Midcall-Test"), "{printed}");
}

#[test]
fn a_faulty_scenario_is_refused_with_its_line() {
    for (step, said) in [
        ("{invoke: find, expect: {outptu: 1}}", "outptu"),
        ("{invoke: find, faults: [{status: 99}]}", "from 200 to 599"),
        ("{arguments: {}}", "invoke"),
    ] {
        let test = with_steps(&[step]).run(&["test", "s.yaml"]);
        assert_eq!(test.status, 2);
        holds(&test.err, &["s.yaml:4: steps[0]", said]);
    }
}
