//! Parses long JSON only as far as a cut could show it. Building the rest of the tree is most of the cost of a long answer.

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::body;
use super::cut::{MAX_OUTPUT, SMALLEST_CAP};
use crate::json;

const SHORT: usize = 32 << 10;
/// Each level is one more pass over the text.
const LEVELS: usize = 4;

/// Cuts to the same output as the whole value would. Items that no cut can reach are null, so that they still count.
pub fn skim(text: &str) -> Option<Value> {
    skim_within(text, LEVELS).or_else(|| body::parse(text))
}

fn skim_within(text: &str, levels: usize) -> Option<Value> {
    match text.trim_start().bytes().next().filter(|_| text.len() > SHORT && levels > 0) {
        Some(b'{') => {
            let fields: IndexMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            fields.into_iter().map(|(key, field)| Some((key, skim_within(field.get(), levels - 1)?))).collect()
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            let (mut kept, mut least_written) = (Vec::with_capacity(items.len()), 0);
            for item in &items {
                if least_written > MAX_OUTPUT {
                    break;
                }
                let value = skim_within(item.get(), levels - 1)?;
                // No cut makes a value shorter than the smallest cap.
                least_written +=
                    if item.get().len() > SHORT { 1 } else { json::text(&value).chars().take(SMALLEST_CAP).count() };
                kept.push(value);
            }
            kept.resize(items.len(), Value::Null);
            Some(kept.into())
        }
        _ => body::parse(text),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::cut::fit;
    use super::*;

    #[test]
    fn a_skimmed_answer_is_cut_as_the_whole_one_is() {
        let items =
            [json!(7), json!("ж".repeat(90)), json!({"id": 1, "tags": vec!["tag"; 40]}), json!(vec![vec![0; 30]; 3])];
        for (item, count) in items.iter().flat_map(|item| [(item, 300), (item, 20_000)]) {
            let rows = vec![item; count];
            for whole in [json!(rows), json!({"z": {"rows": rows, "more": [rows, rows]}, "a": "last"})] {
                assert_eq!(fit(&skim(&format!("{whole:#}")).unwrap()), fit(&whole));
            }
        }
    }

    #[test]
    fn the_far_end_of_a_long_list_is_not_built() {
        let skimmed = skim(&json!(vec!["x".repeat(100); 5000]).to_string()).unwrap();
        assert_eq!((skimmed[0].is_string(), skimmed[4999].is_null()), (true, true));
    }
}
