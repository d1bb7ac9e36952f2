//! An OpenAPI description. Its import loads, reads only the variables that it lists, and needs none of a call's.
#![no_main]

use midcall_core::load::{self, Fallbacks};
use midcall_formats::openapi::{Options, import};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some(description) = midcall_core::json::parse(text) else { return };
    let Ok(imported) = import(&description, &Options::default()) else { return };
    assert!(imported.environment.iter().all(|name| name.starts_with("API_")));
    let environment = |name: &str| imported.environment.contains(name).then(|| "a-credential".to_owned());
    let catalog = load::file(&imported.file.clone().into(), &environment, &Fallbacks::default())
        .unwrap_or_else(|faults| panic!("{faults}\n{}", imported.file));
    assert_eq!(catalog.tools().len(), imported.imported);
    assert!(catalog.tools().iter().all(|tool| tool.needs.is_empty()));
});
