//! Phone numbers as the store files them, so that one is found however it is written.
//!
//! A number's key is its national digits, last first, then `/` and its country code if it has one: `+1 415 555 0123`
//! is `3210555514/1`. The numbers that end in the same digits are then neighbours in an index. Anything that is no
//! phone number, such as `sip:desk@pbx`, is kept as it is, behind `=`.

use std::ops::Range;

/// Fewer last digits than this would match too many numbers to be of use.
const FEWEST_LAST_DIGITS: usize = 3;

/// The country codes of two digits (ITU-T E.164). 1 and 7 have one, and every other has three.
const TWO_DIGIT_COUNTRIES: [&str; 44] = [
    "20", "27", "30", "31", "32", "33", "34", "36", "39", "40", "41", "43", "44", "45", "46", "47", "48", "49", "51",
    "52", "53", "54", "55", "56", "57", "58", "60", "61", "62", "63", "64", "65", "66", "81", "82", "84", "86", "90",
    "91", "92", "93", "94", "95", "98",
];

/// A phone number, without its punctuation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Number {
    /// Empty if it was written without `+` or `00`.
    country: String,
    national: String,
}

/// What a call's `from_number` or `to_number` is filed under.
pub fn key_of(text: &str) -> String {
    Number::parse(text).map_or_else(|| format!("={text}"), |number| number.key())
}

/// The keys of the numbers that end in these digits. None unless the text is a few digits with no country code.
pub fn ending_in(text: &str) -> Option<Range<String>> {
    let number = Number::parse(text).filter(|_| !text.contains('+'));
    let last_first: String = number.and(Some(digits_of(text)))?.chars().rev().collect();
    // `:` is the character after `9`.
    (last_first.len() >= FEWEST_LAST_DIGITS).then(|| format!("{last_first}/")..format!("{last_first}:"))
}

fn digits_of(text: &str) -> String {
    text.chars().filter(char::is_ascii_digit).collect()
}

impl Number {
    /// None for text that is not a phone number.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        // Without a `+`, the user part of an address is an extension, which means something else at each host.
        let in_address = ["sip:", "sips:", "tel:"].iter().find_map(|scheme| text.strip_prefix(scheme));
        let written = match in_address.filter(|user| user.starts_with('+')) {
            Some(user) => user.split(['@', ';']).next()?,
            None => text,
        };
        if written.contains(|character: char| !character.is_ascii_digit() && is_more_than_punctuation(character)) {
            return None;
        }
        let before_digits = &written[..written.find(|character: char| character.is_ascii_digit())?];
        // As in `+31 (0)6`, where the 0 is dialled only at home.
        let digits_abroad = digits_of(&written.replace("(0)", ""));
        Some(match (before_digits.contains('+'), digits_abroad.strip_prefix("00")) {
            (true, _) => Self::international(&digits_abroad),
            (false, Some(digits)) => Self::international(digits),
            (false, None) => Self::without_country(digits_of(written)),
        })
    }

    /// The number that has this key.
    pub fn from_key(key: &str) -> Option<Self> {
        let (last_first, country) = key.split_once('/')?;
        Some(Self { country: country.to_owned(), national: last_first.chars().rev().collect() })
    }

    fn international(digits: &str) -> Self {
        let length = match digits.get(..2) {
            _ if digits.starts_with(['1', '7']) => 1,
            Some(first_two) if TWO_DIGIT_COUNTRIES.contains(&first_two) => 2,
            _ => 3,
        };
        let (country, national) = digits.split_at(length.min(digits.len()));
        Self { country: country.to_owned(), national: national.to_owned() }
    }

    fn without_country(national: String) -> Self {
        Self { country: String::new(), national }
    }

    /// What it is filed under.
    pub fn key(&self) -> String {
        self.national.chars().rev().chain(['/']).chain(self.country.chars()).collect()
    }

    /// Whether it says which country it is in.
    pub fn has_country(&self) -> bool {
        !self.country.is_empty()
    }

    /// Its own key, and those that it has when a carrier leaves out the `+`, the country or the leading 0.
    pub fn spellings(&self) -> Vec<String> {
        let Self { country, national } = self;
        let mut others = vec![national.clone(), format!("0{national}"), format!("{country}{national}")];
        others.extend(national.strip_prefix('0').filter(|_| !self.has_country()).map(str::to_owned));
        others.into_iter().map(|digits| Self::without_country(digits).key()).chain([self.key()]).collect()
    }

    /// For a number without a country: where the keys lie of the numbers with one that it may stand for.
    pub fn in_any_country(&self) -> Vec<Range<String>> {
        let countries = |national: &str| {
            let bare = Self::without_country(national.to_owned()).key();
            format!("{bare}0")..format!("{bare}:")
        };
        let other_reading = match self.national.strip_prefix('0') {
            Some(after_zero) => countries(after_zero),
            None => {
                let key = Self::international(&self.national).key();
                key.clone()..format!("{key}0")
            }
        };
        vec![countries(&self.national), other_reading]
    }
}

fn is_more_than_punctuation(character: char) -> bool {
    character.is_alphanumeric() || character.is_control() || "@:;,*#".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_one_key_however_it_is_punctuated() {
        let copied_from_contacts = "\u{202a}+31\u{a0}6\u{2011}12345678\u{202c}";
        let writings = ["+31 6 1234 5678", "0031612345678", "+31 (0)6-12345678", "(+31) 6.12.34.56.78"];
        let addresses = ["tel:+31612345678;ext=1", "sip:+31612345678@trunk;user=phone"];
        for written in writings.into_iter().chain(addresses).chain([copied_from_contacts]) {
            assert_eq!(key_of(written), "876543216/31", "{written}");
        }
        assert_eq!(key_of("+1 (415) 555-0123"), "3210555514/1");
        assert_eq!(key_of("+353 1 234"), "4321/353");
    }

    #[test]
    fn what_is_no_number_is_kept_as_it_is() {
        for text in ["", "+", "anonymous", "sip:1001@one", "client:17", "555 x12", "٠١٢"] {
            assert_eq!(key_of(text), format!("={text}"));
        }
    }

    #[test]
    fn last_digits_cover_only_the_numbers_that_end_in_them() {
        let ends_in = |digits, number| ending_in(digits).is_some_and(|keys| keys.contains(&key_of(number)));
        assert!(ends_in("0123", "+14155550123"));
        assert!(ends_in("0012", "+14155550012"));
        assert!(ends_in("555-0123", "5550123"));
        assert!(!ends_in("0123", "+14155501234"));
        assert!(!ends_in("23", "+14155550123"));
        assert!(!ends_in("+1 23", "+14155550123"));
    }
}
