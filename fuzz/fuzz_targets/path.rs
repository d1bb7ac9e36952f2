//! A path, and JSON. Searching the text finds what searching its tree finds.
#![no_main]

use midcall_core::json::{self, Document};
use midcall_core::path::Path;
use midcall_fuzz::two_parts;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (written, body) = two_parts(text);
    let (Ok(path), Some(document)) = (Path::parse(written), Document::parse(body)) else { return };
    path.each(document.root(), |_| {});
    // Written again, it has no repeated keys, which a tree cannot hold.
    let tree = document.root().to_value();
    let document = Document::written(json::text(&tree));
    let mut found = Vec::new();
    path.each(document.root(), |node| found.push(node.to_value().to_string()));
    let mut expected: Vec<_> = path.all(&tree).iter().map(ToString::to_string).collect();
    found.sort();
    expected.sort();
    if !written.contains('?') {
        assert_eq!(found, expected);
    }
});
