//! A tools file. It has faults, or it can be used; and nothing that is shown holds a value from the environment.
#![no_main]

use midcall_core::document::{ParsedFile, Syntax};
use midcall_core::write_only::masked;
use midcall_fuzz::{MARKER, call_with, input, load};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if String::from_utf8_lossy(bytes).contains(MARKER) {
        return;
    }
    for syntax in [Syntax::Json, Syntax::Yaml] {
        let catalog = match ParsedFile::parse(bytes, syntax).and_then(|document| load(&document)) {
            Ok(catalog) => catalog,
            Err(faults) => {
                assert!(!faults.0.is_empty() && !faults.to_string().contains(MARKER), "{faults}");
                continue;
            }
        };
        for tool in catalog.tools() {
            let call = call_with("x");
            assert!(tool.parameters.for_model(&call).is_object());
            let shown = masked(tool.definition.as_object().unwrap());
            assert_eq!(masked(&shown), shown);
            let mut arguments = tool.parameters.accept(json!({"a": "x"})).unwrap_or_default();
            let (Ok(()), Some(endpoint)) = (tool.parameters.complete(&mut arguments, &call), &tool.endpoint) else {
                continue;
            };
            let Ok(request) = endpoint.build(input(&call, &arguments)) else { continue };
            assert!(request.target.parse::<http::uri::PathAndQuery>().is_ok(), "{}", request.target);
            let shown = endpoint.show(input(&call, &arguments), None).unwrap();
            assert!(!shown.contains(MARKER), "{shown}");
        }
    }
});
