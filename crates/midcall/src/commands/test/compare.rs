//! Where what happened differs from what a scenario expects.

use midcall_core::fault::Place;
use serde_json::Value;

/// One place where the two differ.
pub struct Difference<'a> {
    pub place: Place,
    pub expected: &'a Value,
    pub actual: &'a Value,
}

/// An object may have more keys than are expected, and null expects that a key is absent or null. A list must be as
/// long as the expected one.
pub fn differences<'a>(expected: &'a Value, actual: &'a Value, place: Place) -> Vec<Difference<'a>> {
    match (expected, actual) {
        (Value::Object(wanted), Value::Object(_)) => {
            wanted.iter().flat_map(|(key, value)| differences(value, &actual[key], place.at(key))).collect()
        }
        (Value::Array(wanted), Value::Array(items)) if wanted.len() == items.len() => {
            (0..items.len()).flat_map(|index| differences(&wanted[index], &items[index], place.at(index))).collect()
        }
        // YAML reads 1.50 as 1.5. Whole numbers keep their digits, which a float would round.
        (Value::Number(a), Value::Number(b)) if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => Vec::new(),
        _ if expected == actual => Vec::new(),
        _ => vec![Difference { place, expected, actual }],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_expected_is_compared() {
        for (expected, actual, places) in [
            (r#"{"a":1}"#, r#"{"a":1,"b":2}"#, vec![]),
            (r#"{"a":null,"b":null}"#, r#"{"b":0}"#, vec!["b"]),
            (r#"{"a":[{"b":1},{}]}"#, r#"{"a":[{"b":"1"},{"c":3}]}"#, vec!["a[0].b"]),
            (r#"{"a":[]}"#, r#"{"a":[1]}"#, vec!["a"]),
            (r#"{"a":{}}"#, r#"{}"#, vec!["a"]),
            (r#"[1.5,2]"#, r#"[1.50,2.0]"#, vec![]),
            (r#"[9007199254740993]"#, r#"[9007199254740992]"#, vec!["[0]"]),
        ] {
            let [expected, actual]: [Value; 2] = [expected, actual].map(|text| text.parse().unwrap());
            let found = differences(&expected, &actual, Place::default());
            assert_eq!(found.iter().map(|one| one.place.to_string()).collect::<Vec<_>>(), places, "{expected}");
        }
    }
}
