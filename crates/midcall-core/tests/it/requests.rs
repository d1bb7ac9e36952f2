use midcall_core::outcome::Code;
use midcall_core::request::url::decode;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::rig::{self, build, call, header, parse, request, tool};

fn get(url: &str, arguments: Value) -> Result<String, Code> {
    let tool = tool(json!({"method": "GET", "url": url, "parameters": {"type": "object"}}));
    request(&tool, arguments, json!({"v": "a/b c"})).map(|request| request.target).map_err(|failure| failure.code)
}

#[test]
fn values_are_encoded_for_where_they_land() {
    for (written, arguments, target) in [
        ("", "{}", "/"),
        ("?a=1#part", "{}", "/?a=1"),
        ("/x", r#"{"s":"a b+c&é","t":true,"z":null}"#, "/x?s=a%20b%2Bc%26%C3%A9&t=true"),
        (
            "/x",
            r#"{"a":1.50,"b":1e3,"c":-25e-4,"d":12345678901234567890123}"#,
            "/x?a=1.50&b=1000&c=-0.0025&d=12345678901234567890123",
        ),
        ("/x", r#"{"l":[1,null,"b"],"o":{"b":1,"a":2}}"#, "/x?l=1&l=b&o=%7B%22a%22%3A2%2C%22b%22%3A1%7D"),
        ("/{id}/{{v}}", r#"{"id":"../?#","q":1}"#, "/..%2F%3F%23/a%2Fb%20c?q=1"),
        ("/x?k={a}&absent={b}&flag&v={{v}}", r#"{"a":[1,2]}"#, "/x?k=1&k=2&flag&v=a%2Fb%20c"),
        ("/x?account=1", r#"{"account":2,"account[]":3,"other":4}"#, "/x?account=1&other=4"),
        ("/caf é/%41?q=100%", "{}", "/caf%20%C3%A9/%41?q=100%25"),
        ("/%{a}", r#"{"a":"2e"}"#, "/%252e"),
    ] {
        assert_eq!(get(&format!("https://a.example{written}"), parse(arguments)).as_deref(), Ok(target));
    }
    assert_eq!(get("${URL}/x", json!({})).as_deref(), Ok("/base/x"));
}

#[test]
fn what_could_change_the_address_is_refused() {
    for id in [r#""""#, r#"".""#, r#""..""#, "null", "1e400", "1e999999999", "[1e-400]"] {
        assert_eq!(
            get("https://a.example/{id}", parse(&format!(r#"{{"id":{id}}}"#))),
            Err(Code::InvalidArguments),
            "{id}"
        );
    }
    assert_eq!(get("https://a.example/", parse(r#"{"n":1e399}"#)).unwrap().len(), "/?n=".len() + 400);
    assert_eq!(get("https://a.example/{{unset}}", json!({})), Err(Code::MissingVariable));
}

#[test]
fn query_parameters_are_fixed_or_described() {
    let parameters = json!([{"key": "a b", "value": "{{v}}&x"}, {"key": "q", "mode": "description", "value": "Words"}]);
    let tool = tool(json!({"args_only": true, "query_params": parameters}));
    assert_eq!(
        tool.parameters.for_model(&call(json!({})))["properties"],
        json!({"q": {"type": "string", "description": "Words"}})
    );
    let sent = request(&tool, json!({"q": "z"}), json!({"v": 1})).unwrap();
    assert_eq!((sent.target.as_str(), &sent.body[..]), ("/t?a%20b=1%26x&q=z", &b"{}"[..]));
}

fn plain(request: Value, arguments: Value) -> midcall_core::request::Request {
    let tool = tool(json!({"profile": "plain", "parameters": {"type": "object"}, "request": request}));
    rig::request(&tool, arguments, json!({"v": 7})).unwrap()
}

#[test]
fn query_styles_follow_openapi() {
    for (style, explode, of_list, of_object) in [
        ("form", true, "c=x&c=y%2Cz", "B=2&R=1"),
        ("form", false, "c=x,y%2Cz", "c=B,2,R,1"),
        ("spaceDelimited", false, "c=x%20y%2Cz", "c=B%202%20R%201"),
        ("pipeDelimited", false, "c=x%7Cy%2Cz", "c=B%7C2%7CR%7C1"),
        ("deepObject", true, "c%5B0%5D=x&c%5B1%5D=y%2Cz", "c%5BB%5D=2&c%5BR%5D=1"),
    ] {
        let placed = json!({"arguments": {"a": {"in": "query", "name": "c", "style": style, "explode": explode}}});
        assert_eq!(plain(placed.clone(), json!({"a": ["x", "y,z"]})).target, format!("/t?{of_list}"));
        assert_eq!(plain(placed, json!({"a": {"R": 1, "B": 2}})).target, format!("/t?{of_object}"));
    }
}

#[test]
fn a_body_template_keeps_types_and_leaves_out_what_is_absent() {
    let layout = json!({
        "arguments": {"h": {"in": "header", "name": " If-Match"}, "own": {"name": "theirs"}},
        "body": {"n": "{a}", "v": "{{v}}", "text": "{a}/{{v}}", "gone": {"x": ["{b}"]}, "kept": [], "fixed": 1},
    });
    let sent = plain(layout, json!({"a": 5, "h": ["x", "y"], "own": 1, "theirs": 2, "fixed": 3, "rest": 4}));
    assert_eq!(sent.body, r#"{"fixed":1,"kept":[],"n":5,"rest":4,"text":"5/7","theirs":1,"v":7}"#);
    assert_eq!([header(&sent, "if-match"), header(&sent, "content-type")], [Some("x,y"), Some("application/json")]);
}

#[test]
fn a_form_nests_with_brackets() {
    let arguments = json!({"a": {"b": "x y"}, "items": [{"n": 1}], "list": [1, 2], "none": null, "z": [3]});
    let sent = plain(json!({"encoding": "form", "arguments": {"z": {"style": "deepObject"}}}), arguments);
    assert_eq!(decode(str::from_utf8(&sent.body).unwrap()), "a[b]=x y&items[0][n]=1&list=1&list=2&z[0]=3");
    assert_eq!(header(&sent, "content-type"), Some("application/x-www-form-urlencoded"));
}

#[test]
fn credentials_are_sent_and_never_shown() {
    for (fields, sent, shown) in [
        (json!({"auth": {"type": "bearer", "token": "hunter22"}}), "Bearer hunter22", "***"),
        (json!({"auth": {"type": "bearer", "token": "${K}"}}), "Bearer value-of-K", "Bearer ${K}"),
        (json!({"auth": {"type": "basic", "username": "hunter22"}}), "Basic aHVudGVyMjI6", "***"),
        (json!({"auth": {"type": "api_key", "name": "X-Id", "value": "hunter22"}}), "hunter22", "***"),
        (
            json!({"auth": {"type": "api_key", "in": "query", "name": "id", "value": "hunter22"}}),
            "?id=hunter22",
            "?id=***",
        ),
        (json!({"headers": {"X-Api-Key": "hunter22"}}), "hunter22", "***"),
        (json!({"url": "https://a.example/?apiKey=hunter22&a=1"}), "apiKey=hunter22", "apiKey=***&a=1"),
        (json!({"url": "${URL}/${K}"}), "/base/value-of-K", "${URL}/${K}"),
    ] {
        let (real, view) = build(&tool(fields), json!({}), &call(json!({}))).unwrap();
        let real = format!("{real:?}");
        assert!(real.contains(sent), "{real}");
        assert!(view.contains(shown) && !view.contains(sent), "{view}");
    }
}

#[test]
fn a_token_request_follows_rfc_6749() {
    let oauth = |more: Value| {
        let mut auth = json!({"type": "oauth2", "token_url": rig::URL, "client_id": "a:b", "client_secret": "c d"});
        auth.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        tool(json!({"auth": auth})).endpoint.as_ref().unwrap().oauth.clone().unwrap()
    };
    let ask = |more, rotated| oauth(more).token_request(rotated, Default::default(), Default::default()).unwrap();
    let first = ask(json!({"scope": "x y"}), None);
    assert_eq!(first.authorization.unwrap(), "Basic YSUzQWI6YyUyMGQ=");
    assert_eq!(first.body, "grant_type=client_credentials&scope=x%20y");
    let refreshed = ask(json!({"client_auth": "body", "refresh_token": "old"}), Some("new"));
    assert_eq!(refreshed.authorization, None);
    assert_eq!(refreshed.body, "grant_type=refresh_token&refresh_token=new&client_id=a%3Ab&client_secret=c%20d");

    let [x, y] = ["x", "y"].map(|scope| oauth(json!({"refresh_token": "r", "scope": scope})));
    assert_ne!(x.identity, y.identity);
    assert_eq!(x.refresh_token_name(), y.refresh_token_name());
    // Stores hold rotated tokens under this name.
    assert_eq!(x.refresh_token_name().unwrap(), "5675eca4fc7cf881a75f199ceaac40a78bb94f462602ed4dbbf171f931085ed0");
}

#[test]
fn variables_in_credentials_are_known_as_secrets() {
    let tool = tool(json!({
        "url": "https://a.example/{{plain}}?api_key={{in_url}}&page={{plain}}",
        "headers": {"X-Token": "{{in_header}}-{{call_id}}", "X-Language": "{{plain}}"},
        "query_params": [{"key": "secret", "value": "{{in_query}}"}],
        "auth": {"type": "bearer", "token": "{{in_auth}}"},
    }));
    assert_eq!(tool.endpoint.as_ref().unwrap().secret_variables, ["in_header", "in_auth", "in_url", "in_query"]);
}

#[test]
fn the_idempotency_key_is_a_variable_unless_the_call_has_its_own() {
    let tool = tool(json!({"profile": "plain", "request": {"body": {"key": "{{idempotency_key}}"}}}));
    for (vars, body) in [(json!({}), r#"{"key":"k"}"#), (json!({"idempotency_key": "own"}), r#"{"key":"own"}"#)] {
        assert_eq!(request(&tool, json!({}), vars).unwrap().body, body);
    }
}

fn xml_tool(body: &str) -> Value {
    json!({"profile": "plain", "parameters": {"type": "object"}, "request": {"encoding": "xml", "body": body}})
}

#[test]
fn an_xml_element_follows_its_argument() {
    let tool = tool(xml_tool(r#"<r id="{id}"><day>{day}</day><seat n="1">{seats}</seat><p>By {name}</p></r>"#));
    for (arguments, body) in [
        (json!({}), r#"<r id=""><p>By </p></r>"#),
        (
            json!({"id": "\"\n", "day": "", "seats": [1, null, "<2>"], "name": "A & B"}),
            r#"<r id="&quot;&#10;"><day></day><seat n="1">1</seat><seat n="1">&lt;2&gt;</seat><p>By A &amp; B</p></r>"#,
        ),
    ] {
        assert_eq!(request(&tool, arguments, json!({})).unwrap().body, body);
    }
    for refused in [json!({"day": "\u{8}"}), json!({"other": 1})] {
        assert_eq!(request(&tool, refused, json!({})).unwrap_err().code, Code::InvalidArguments);
    }
}

#[test]
fn xml_is_checked_when_it_is_loaded() {
    for (body, fault) in [
        ("<r><{a}/></r>", "placeholder"),
        ("<r {a}=\"1\"/>", "placeholder"),
        ("<r><![CDATA[{a}]]></r>", "placeholder"),
        ("<r><!-- {a} --></r>", "placeholder"),
        ("{a}", "placeholder"),
        ("<r a={a}/>", "well-formed"),
        ("<r><a></r>", "well-formed"),
        ("<r>", "well-formed"),
        (r#"<?xml version="1.0" encoding="ISO-8859-1"?><r/>"#, "UTF-8"),
    ] {
        assert!(rig::faults(xml_tool(body)).contains(fault), "{body}");
    }
}

#[test]
fn text_with_an_xml_content_type_is_xml() {
    let headers = json!({"Content-Type": "application/soap+xml; charset=utf-8"});
    let tool = tool(json!({"profile": "plain", "headers": headers, "request": {"body": "<r>{{v}}</r>"}}));
    assert_eq!(request(&tool, json!({}), json!({"v": "<"})).unwrap().body, "<r>&lt;</r>");
}

#[test]
fn a_graphql_document_takes_no_placeholder() {
    let with_query =
        |query| json!({"profile": "plain", "parameters": {"type": "object"}, "request": {"body": {"query": query}}});
    for document in ["mutation { book(day: \"{day}\") { id } }", "# Find\n{ customer(id: {{id}}) { name } }"] {
        assert!(rig::faults(with_query(document)).contains("request.graphql"), "{document}");
    }
    for harmless in ["{text}", "query about {text}", "query($id: ID) { customer(id: $id) { name } }"] {
        tool(with_query(harmless));
    }
}

proptest! {
    #![proptest_config(rig::config())]

    #[test]
    fn any_text_reads_back_from_the_path_the_query_and_the_body(text in rig::awkward_text()) {
        let text = format!("x{text}");
        let target = get("https://a.example/p/{a}/end", json!({"a": text, "q": text})).unwrap();
        let url = url::Url::parse(&format!("https://a.example{target}")).unwrap();
        prop_assert_eq!(url.path_segments().unwrap().map(decode).collect::<Vec<_>>(), ["p", &text, "end"]);
        prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), text.as_str().into())]);
        let sent = plain(json!({"body": {"note": "By {a}"}}), json!({"a": text}));
        prop_assert_eq!(serde_json::from_slice::<Value>(&sent.body).unwrap(), json!({"note": format!("By {text}")}));
    }
}
