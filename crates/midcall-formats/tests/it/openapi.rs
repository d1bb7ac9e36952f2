use midcall_formats::openapi::{Import, ImportError, MAX_TOOLS, Options, import};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::random;

fn description(paths: Value, components: Value) -> Value {
    json!({"openapi": "3.0.3", "servers": [{"url": "https://api.example/v1/"}], "paths": paths, "components": components})
}

fn run(paths: Value, components: Value) -> Import {
    import(&description(paths, components), &Options::default()).unwrap()
}

fn body(media_type: &str, schema: Value) -> Value {
    json!({"required": true, "content": {media_type: {"schema": schema}}})
}

fn with_body(schema: Value, schemas: Value) -> Value {
    let paths = json!({"/a": {"post": {"requestBody": body("application/json", schema)}}});
    run(paths, json!({"schemas": schemas})).file["tools"][0].take()
}

#[test]
fn equal_names_in_different_places_stay_distinct() {
    let text = json!({"type": "string"});
    let operation = json!({
        "operationId": "updatePet",
        "summary": "Change a pet",
        "parameters": [
            {"name": "id", "in": "query", "explode": false, "schema": {"type": "array", "items": text}},
            {"name": "If-Match", "in": "header", "required": true, "schema": text},
            {"name": "Version", "in": "header", "required": true, "schema": {"enum": ["2"]}},
            {"name": "Content-Length", "in": "header", "required": true},
        ],
        "requestBody": body("application/merge-patch+json", json!({"properties": {"id": text, "made": {"readOnly": true}}, "required": ["made"]})),
    });
    let imported = run(
        json!({"/pets/{id}": {"parameters": [{"name": "id", "in": "path", "schema": {"type": "integer"}}], "patch": operation}}),
        json!({}),
    );
    let expected = json!({
        "name": "updatePet", "description": "Change a pet", "profile": "plain", "method": "PATCH",
        "url": "https://api.example/v1/pets/{id}",
        "headers": {"Content-Type": "application/merge-patch+json"},
        "parameters": {
            "type": "object",
            "properties": {
                "id": {"type": "integer"}, "query_id": {"type": "array", "items": text}, "If_Match": text,
                "Version": {"type": "string", "const": "2"}, "body_id": text,
            },
            "required": ["id", "If_Match", "Version"],
        },
        "request": {"arguments": {
            "query_id": {"in": "query", "name": "id", "style": "form", "explode": false},
            "If_Match": {"in": "header", "name": "If-Match"},
            "Version": {"in": "header"},
            "body_id": {"in": "body", "name": "id"},
        }},
    });
    assert_eq!(imported.file, json!({"tools": [expected]}));
}

#[test]
fn examples_reach_the_model_from_every_level() {
    let schema = json!({
        "example": {"start": "2027-04-21 09:00:00", "cents": 1, "room": {"floor": 3}, "tags": ["new"], "kind": "a"},
        "properties": {
            "start": {"type": "string", "description": "When"},
            "cents": {"type": "integer", "examples": [1250]},
            "room": {"properties": {"floor": {"type": "integer"}}},
            "tags": {"type": "array", "items": {"type": "string"}},
            "kind": {"enum": ["a", "b"]},
            "note": {"type": "string"},
        },
    });
    let mut body = body("application/json", schema);
    body["content"]["application/json"]["examples"] = json!({"usual": {"value": {"note": "{{secrets.key}}"}}});
    let since = json!({"name": "since", "in": "query", "description": "From", "schema": {"type": "number", "example": 1680373800000_u64}});
    let tool = &run(json!({"/a": {"post": {"parameters": [since], "requestBody": body}}}), json!({})).file["tools"][0];
    for (place, expected) in [
        ("since", json!("From. Example: 1680373800000")),
        ("start", json!("When. Example: 2027-04-21 09:00:00")),
        ("cents", json!("Example: 1250")),
        ("room/properties/floor", json!("Example: 3")),
        ("tags/items", json!("Example: new")),
        ("note", json!("Example: { {secrets.key} }")),
        ("kind", Value::Null),
    ] {
        assert_eq!(tool.pointer(&format!("/parameters/properties/{place}")).unwrap()["description"], expected);
    }
}

#[test]
fn the_model_is_asked_for_no_idempotency_key_and_no_header_that_has_a_default() {
    let text = json!({"type": "string"});
    let parameters = json!([
        {"name": "X-Idempotency-Key", "in": "header", "schema": text},
        {"name": "api-version", "in": "header", "required": true, "schema": {"type": "string", "default": "2024-08-13"}},
    ]);
    let schema = json!({"properties": {"idempotencyKey": text, "note": text}, "required": ["idempotencyKey"]});
    let operation = json!({"parameters": parameters, "requestBody": body("application/json", schema)});
    let tool = &run(json!({"/a": {"post": operation}}), json!({})).file["tools"][0];
    assert_eq!(tool["parameters"], json!({"type": "object", "properties": {"note": text}}));
    assert_eq!(tool["headers"], json!({"X-Idempotency-Key": "{{idempotency_key}}", "api-version": "2024-08-13"}));
    assert_eq!(tool["request"], json!({"body": {"idempotencyKey": "{{idempotency_key}}"}}));
}

#[test]
fn swagger_2_gives_the_same_kind_of_tools() {
    let swagger = json!({
        "swagger": "2.0", "host": "api.example", "basePath": "/v2", "schemes": ["http", "https"],
        "securityDefinitions": {"login": {"type": "basic"}},
        "security": [{"login": []}],
        "parameters": {"id": {"name": "id", "in": "path", "required": true, "type": "integer"}},
        "definitions": {"Pet": {"properties": {"name": {"type": "string", "x-nullable": true}}, "required": ["name"]}},
        "paths": {"/pets/{id}": {
            "parameters": [{"$ref": "#/parameters/id"}],
            "get": {"parameters": [{"name": "with", "in": "query", "type": "array", "items": {"type": "string"}}]},
            "put": {"parameters": [{"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}]},
            "post": {"parameters": [{"name": "name", "in": "formData", "type": "string", "required": true}]},
            "patch": {"parameters": [{"name": "photo", "in": "formData", "type": "file"}]},
        }},
    });
    let imported = import(&swagger, &Options::default()).unwrap();
    let [get, put, post] = &imported.file["tools"].as_array().unwrap()[..] else { panic!("{:?}", imported.notes) };
    assert_eq!([&get["url"], &get["auth"]["type"]], ["https://api.example/v2/pets/{id}", "basic"]);
    assert_eq!(get["request"], json!({"arguments": {"with": {"in": "query", "style": "form", "explode": false}}}));
    assert_eq!(
        put["parameters"]["properties"],
        json!({"id": {"type": "integer"}, "name": {"type": ["string", "null"]}})
    );
    assert_eq!(post["request"], json!({"encoding": "form"}));
    assert_eq!(post["parameters"]["required"], json!(["id", "name"]));
    assert!(imported.notes[0].reason.contains("multipart/form-data"));
}

#[test]
fn schemas_become_json_schema() {
    let cases = [
        (
            json!({"type": "string", "enum": ["a", 1], "nullable": true}),
            json!({"type": ["string", "null"], "enum": ["a", "1", null]}),
        ),
        (json!({"anyOf": [{"type": "integer"}, {"type": "null"}]}), json!({"type": ["integer", "null"]})),
        (
            json!({"type": "number", "minimum": 0, "exclusiveMinimum": true, "maximum": "9"}),
            json!({"type": "number", "exclusiveMinimum": 0}),
        ),
        (
            json!({"oneOf": [{"type": "integer"}, {"type": "number"}]}),
            json!({"anyOf": [{"type": "integer"}, {"type": "number"}]}),
        ),
        (json!({"const": "optional"}), json!({"type": "string", "enum": ["optional"]})),
        (json!({"type": "string", "pattern": "^a+$"}), json!({"type": "string", "pattern": "^a+$"})),
        (json!({"type": "string", "pattern": "(a)\\1"}), json!({"type": "string", "description": "Pattern: (a)\\1"})),
        (json!({"type": "object", "properties": {}, "required": true}), json!({"type": "object"})),
    ];
    for (written, expected) in cases {
        assert_eq!(
            with_body(json!({"properties": {"p": written}}), json!({}))["parameters"]["properties"]["p"],
            expected
        );
    }
}

#[test]
fn all_of_is_merged_and_cycles_go_through_defs() {
    let node = json!({"$ref": "#/components/schemas/Node"});
    let schemas = json!({"Node": {"properties": {"next": {"allOf": [node], "nullable": true}}}, "Unused": {}});
    let tool =
        with_body(json!({"allOf": [node, {"properties": {"n": {"type": "integer"}}, "required": ["n"]}]}), schemas);
    let next = json!({"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]});
    let expected = json!({
        "type": "object", "properties": {"next": next, "n": {"type": "integer"}}, "required": ["n"],
        "$defs": {"Node": {"type": "object", "properties": {"next": next}}},
    });
    assert_eq!(tool["parameters"], expected);
}

#[test]
fn a_union_of_objects_is_flat_and_any_other_body_is_one_argument() {
    let branch = |own: &str| json!({"properties": {"start": {"type": "string"}, own: {"type": "string"}}, "required": ["start", own]});
    let tool = with_body(json!({"oneOf": [branch("a"), branch("b")]}), json!({}));
    assert_eq!(tool["parameters"]["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), ["start", "a", "b"]);
    assert_eq!(tool["parameters"]["required"], json!(["start"]));
    for schema in
        [json!({"type": "array"}), json!({"type": "object"}), json!({"oneOf": [branch("a"), {"type": "string"}]})]
    {
        let tool = with_body(schema, json!({}));
        assert_eq!((&tool["request"], &tool["parameters"]["required"]), (&json!({"body": "{body}"}), &json!(["body"])));
    }
}

#[test]
fn credentials_come_from_prefixed_variables() {
    let schemes = json!({
        "digest": {"type": "http", "scheme": "digest"},
        "AWS_SECRET_ACCESS_KEY": {"type": "apiKey", "in": "query", "name": "key"},
        "serviceLogin": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}},
    });
    let security = json!([{"digest": []}, {"AWS_SECRET_ACCESS_KEY": [], "serviceLogin": ["read", "write"]}]);
    let get = json!({"security": security, "parameters": [{"name": "key", "in": "query", "required": true}]});
    let imported =
        run(json!({"/a": {"get": get, "put": {"security": [{"digest": []}]}}}), json!({"securitySchemes": schemes}));
    let tool = &imported.file["tools"][0];
    let auth = json!({
        "type": "oauth2", "token_url": "https://api.example/token", "scope": "read write",
        "client_id": "${API_SERVICE_LOGIN_CLIENT_ID}", "client_secret": "${API_SERVICE_LOGIN_CLIENT_SECRET}",
    });
    assert_eq!(tool["auth"], auth);
    assert_eq!(
        tool["query_params"],
        json!([{"key": "key", "mode": "const", "value": "{{secrets.aws_secret_access_key}}"}])
    );
    assert_eq!(tool["parameters"]["properties"], json!({}));
    assert_eq!(imported.file["secrets"], json!({"aws_secret_access_key": "${API_AWS_SECRET_ACCESS_KEY}"}));
    assert_eq!(imported.environment.len(), 3);
    assert_eq!((imported.notes.len(), imported.notes[0].skipped), (1, false));
}

#[test]
fn an_authorization_parameter_is_a_credential_and_not_an_argument() {
    let get = json!({"parameters": [{"name": "Authorization", "in": "header"}]});
    let file = run(json!({"/a": {"get": get}}), json!({})).file;
    assert_eq!(file["secrets"], json!({"authorization": "${API_AUTHORIZATION}"}));
    assert_eq!(file["tools"][0]["headers"], json!({"Authorization": "{{secrets.authorization}}"}));
    assert_eq!(file["tools"][0]["parameters"]["properties"], json!({}));
}

#[test]
fn text_never_becomes_a_placeholder() {
    let hostile = "${HOME} {{from_number}} {{{secrets.key}}}";
    let parameter =
        json!({"name": "q", "in": "query", "required": true, "description": hostile, "schema": {"const": hostile}});
    let servers = json!([{"url": "https://api.example/{v}", "variables": {"v": {"default": hostile}}}]);
    let get = json!({"summary": hostile, "parameters": [parameter], "servers": servers});
    let tool = run(json!({"/${HOME}": {"get": get}}), json!({})).file["tools"][0].take();
    let argument = &tool["parameters"]["properties"]["q"];
    for text in [&tool["url"], &tool["description"], &argument["description"]].map(|text| text.as_str().unwrap()) {
        assert!(!text.contains("{{") && !text.contains("${"), "{text}");
    }
    assert_eq!((argument.get("const"), &argument["enum"]), (None, &json!([hostile])));
}

#[test]
fn what_cannot_be_called_is_skipped_with_a_reason() {
    let cases = [
        (json!({"head": {}}), "HEAD"),
        (json!({"post": {"requestBody": body("multipart/form-data", json!({}))}}), "multipart/form-data"),
        (json!({"post": {"requestBody": body("application/json", json!({"$ref": "pet.yaml"}))}}), "another file"),
        (json!({"get": {"parameters": [{"$ref": "#/nowhere"}]}}), "points to nothing"),
        (json!({"get": {"parameters": [{"$ref": "#/paths/~1a/get/parameters/0"}]}}), "circle"),
        (json!({"get": {"parameters": [{"name": "s", "in": "cookie", "required": true}]}}), "cookie"),
        (json!({"get": {"parameters": [{"name": "{{field}}", "in": "query"}]}}), "placeholder"),
    ];
    for (item, reason) in cases {
        let imported = run(json!({"/a": item}), json!({}));
        assert_eq!((imported.chosen, imported.imported), (1, 0));
        assert!(imported.notes[0].skipped && imported.notes[0].reason.contains(reason), "{:?}", imported.notes);
    }
}

#[test]
fn names_are_valid_distinct_and_the_same_under_a_filter() {
    let get = |id: &str| json!({"get": {"operationId": id, "tags": [id]}});
    let long = "x".repeat(70);
    let paths = json!({"/1": get("pets/list"), "/2": get("pets_list"), "/3": get(&long), "/4": get(&long), "/5/{id}": {"get": {}}});
    let names = |options: Options| -> Vec<Value> {
        let file = import(&description(paths.clone(), json!({})), &options).unwrap().file;
        file["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
    };
    assert_eq!(
        names(Options::default()),
        ["pets_list_2", "pets_list", &long[..64], &format!("{}_2", &long[..62]), "get_5_id"]
    );
    let filtered =
        Options { tags: vec!["Pets/List".into()], operations: vec!["get_5_id".into()], ..Options::default() };
    assert_eq!(names(filtered), ["pets_list_2", "get_5_id"]);
}

#[test]
fn a_base_url_replaces_the_server_but_keeps_a_relative_one() {
    let url = |server: &str, base: Option<&str>| {
        let written = json!({"openapi": "3.1.0", "servers": [{"url": server}], "paths": {"/a": {"get": {}}}});
        import(&written, &Options { base_url: base.map(Into::into), ..Options::default() })
            .map(|mut done| done.file["tools"][0]["url"].take())
    };
    assert_eq!(url("https://api.example/v1", Some("https://test.example/")), Ok(json!("https://test.example/a")));
    assert_eq!(url("/v1", Some("https://test.example")), Ok(json!("https://test.example/v1/a")));
    assert_eq!(url("/v1", Some("${CRM_URL}")), Ok(json!("${CRM_URL}/a")));
    assert_eq!(url("/v1", None), Err(ImportError::NoServer));
    assert_eq!(url("/v1", Some("test.example")), Err(ImportError::BadBaseUrl));
}

#[test]
fn past_the_limit_deprecated_operations_go_first() {
    let paths =
        (0..=MAX_TOOLS).map(|index| (format!("/{index}"), json!({"get": {"deprecated": index == 3}}))).collect();
    let imported = run(paths, json!({}));
    assert_eq!((imported.imported, imported.notes.len(), &*imported.notes[0].subject), (MAX_TOOLS, 1, "GET /3"));
}

#[test]
fn unions_that_multiply_stay_small() {
    let next = |index: usize| json!({"type": "array", "items": {"$ref": format!("#/components/schemas/{}", (index + 1) % 30)}});
    let schemas = (0..30).map(|index| (index.to_string(), json!({"anyOf": vec![next(index); 20]}))).collect();
    assert!(with_body(next(0), schemas).to_string().len() < 200_000);
}

const WORDS: &[&str] = &[
    "type",
    "object",
    "array",
    "string",
    "null",
    "properties",
    "items",
    "anyOf",
    "allOf",
    "enum",
    "required",
    "minimum",
    "exclusiveMinimum",
    "nullable",
    "additionalProperties",
    "prefixItems",
    "pattern",
    "(",
    "default",
    "const",
];

proptest! {
    #![proptest_config(random::config())]

    #[test]
    fn any_schema_gives_valid_json_schema(
        sloppy in random::json_of(WORDS),
        a in random::schema("#/components/schemas/"),
        b in random::schema("#/components/schemas/"),
    ) {
        let tool = with_body(json!({"properties": {"p": sloppy}, "allOf": [a]}), json!({"a": a, "b": b}));
        prop_assert!(jsonschema::draft202012::new(&tool["parameters"]).is_ok(), "{tool}");
    }

    #[test]
    fn what_the_description_allows_the_tool_allows(
        written in random::schema("#/components/schemas/"),
        value in random::json_of(&["type", "title", ""]),
    ) {
        let schemas = json!({"a": {"type": "boolean"}, "b": {"type": "array", "items": {"$ref": "#/components/schemas/b"}}});
        let original = json!({"properties": {"p": written}, "components": {"schemas": schemas}});
        let arguments = json!({"p": value});
        let tool = with_body(original.clone(), schemas);
        prop_assert!(!jsonschema::is_valid(&original, &arguments) || jsonschema::is_valid(&tool["parameters"], &arguments), "{tool}");
    }
}

#[test]
fn no_value_of_a_secret_is_copied() {
    let schemas = [
        json!({"type": "string", "default": "MARK"}),
        json!({"type": "string", "example": "MARK", "description": "Yours"}),
        json!({"type": "string", "enum": ["MARK-0123"]}),
        json!({"type": "array", "items": {"type": "string", "example": "MARK"}}),
        json!({"anyOf": [{"type": "string", "default": "MARK"}, {"type": "integer"}]}),
    ];
    for schema in schemas {
        let login = json!({"properties": {"password": schema}, "example": {"password": "MARK"}});
        let fields = json!({
            "client_secret": schema,
            "inline": login,
            "named": {"$ref": "#/components/schemas/Login"},
            "free": {"type": "object", "example": {"inner": {"api_key": "MARK"}}},
            "max_token": {"type": "integer", "default": 77},
        });
        let parameters = [("header", "X-Api-Key"), ("query", "key"), ("path", "token")]
            .map(|(place, name)| json!({"in": place, "name": name, "required": true, "schema": schema}));
        let content = body("application/json", json!({"properties": fields, "required": ["client_secret"]}));
        let paths = json!({
            "/{token}": {"post": {"parameters": parameters, "requestBody": content}},
            "/list": {"post": {"requestBody": body("application/json", json!({"type": "array", "items": login}))}},
        });
        let imported = run(paths, json!({"schemas": {"Login": login}}));
        assert_eq!(imported.imported, 2);
        assert!(!imported.file.to_string().contains("MARK"), "{}", imported.file);
        assert_eq!(imported.file["tools"][0]["parameters"]["properties"]["max_token"]["default"], 77);
    }
}

#[test]
fn an_ordinary_argument_with_a_name_like_a_secrets_stays_the_models() {
    let schemas = [
        ("page_token", json!({"type": "string", "default": "first-page"})),
        ("sort_key", json!({"type": "string", "default": "created_at"})),
        ("projectKey", json!({"type": "string", "default": "HELPDESK"})),
        ("auth_type", json!({"type": "string", "const": "one-time-code"})),
        ("token", json!({"type": "string", "const": "USDC"})),
    ];
    let parameters = schemas.clone().map(|(name, mut schema)| {
        if let Some(only) = schema.as_object_mut().unwrap().remove("const") {
            schema["enum"] = json!([only]);
        }
        json!({"in": "query", "name": name, "required": true, "schema": schema})
    });
    let imported = run(json!({"/": {"get": {"parameters": parameters}}}), json!({}));
    for (name, schema) in schemas {
        assert_eq!(imported.file["tools"][0]["parameters"]["properties"][name], schema);
    }
}
