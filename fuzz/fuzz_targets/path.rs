//! A path, and JSON. What `select` keeps and what `hide` keeps are the two halves of the whole.
#![no_main]

use midcall_core::mask::MASK;
use midcall_core::path::{self, Path};
use midcall_fuzz::{scalars, two_parts};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (path, body) = two_parts(text);
    let (Ok(path), Some(body)) = (Path::parse(path), midcall_core::json::parse(body)) else { return };
    let paths = [path];
    let sorted = |values: &[&Value]| {
        let mut all: Vec<_> = values.iter().flat_map(|value| scalars(value)).map(Value::to_string).collect();
        all.sort();
        all
    };
    let (selected, rest) = (path::filter(&body, &paths, &[]), path::filter(&body, &[], &paths));
    assert_eq!(sorted(&[&selected, &rest]), sorted(&[&body]));
    assert!(scalars(&path::filter(&body, &paths, &paths)).is_empty());
    let unmasked = |value| scalars(value).into_iter().filter(|scalar| *scalar != MASK).collect::<Vec<_>>();
    assert_eq!(unmasked(&path::conceal(&body, &paths)), unmasked(&rest));
});
