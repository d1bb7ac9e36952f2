//! The part of a tool that reads its answer.

use http::HeaderName;

use super::Loader;
use super::tool::Places;
use crate::fault::Place;
use crate::json::{self, Document};
use crate::path::Path;
use crate::profile::{self, Profile};
use crate::response::{FailureSign, FailureTest, Reading};
use crate::{call, spec};

/// Each may go through the whole of a response.
const MOST_SEARCHES: usize = 100;
const MOST_HEADERS: usize = 20;
const LONGEST_MESSAGE: usize = 2000;

impl Loader<'_> {
    pub(super) fn reading(&mut self, spec: &spec::Tool, profile: &Profile, places: &Places) -> Reading {
        let (response, place) = (spec.response.clone().unwrap_or_default(), places.of("response"));
        let sensitive = spec.sensitive.as_ref().map(|texts| texts.iter().map(|text| anywhere_if_bare(text)).collect());
        let reading = Reading {
            variables: self.response_variables(spec, &places.of("response_vars")),
            fail_when: self.failure_signs(response.fail_when, &place.at("fail_when")),
            select: self.response_paths(response.select, &place.at("select")),
            hide: self.response_paths(response.hide, &place.at("hide")),
            sensitive: self.response_paths(sensitive, &places.of("sensitive")),
            headers: self.response_headers(response.headers, &place.at("headers")),
            times: spec.times,
            unframe: profile.unframe,
            unwrap: profile::unwrap_for(spec, profile),
        };
        if reading.paths().filter(|path| path.searches()).count() > MOST_SEARCHES {
            let problem =
                format!("a tool has at most {MOST_SEARCHES} `sensitive` names and paths with `..`, `*`, `?` or `:`");
            self.faults.add(places.tool.clone(), problem);
        }
        reading
    }

    fn response_paths(&mut self, texts: Option<Vec<String>>, place: &Place) -> Vec<Path> {
        let texts = texts.iter().flatten().enumerate();
        texts.filter_map(|(index, text)| self.faults.note(place.at(index), Path::parse(text))).collect()
    }

    fn response_variables(&mut self, spec: &spec::Tool, place: &Place) -> Vec<(String, Path)> {
        let mut variables = Vec::new();
        for (index, variable) in spec.response_vars.iter().flatten().enumerate() {
            let name = variable.name.trim();
            let path = self.faults.note(place.at(index).at("json_path"), Path::parse(&variable.json_path));
            variables.extend(path.filter(|_| !call::is_built_in(name)).map(|path| (name.to_owned(), path)));
        }
        variables
    }

    fn failure_signs(&mut self, rules: Option<Vec<spec::FailWhen>>, place: &Place) -> Vec<FailureSign> {
        let mut signs = Vec::new();
        for (index, rule) in rules.into_iter().flatten().enumerate() {
            let place = place.at(index);
            let test = match (rule.absent, &rule.equals) {
                (Some(true), Some(_)) => {
                    self.faults.add(place, "give `absent` or `equals`, not both");
                    continue;
                }
                (Some(true), None) => FailureTest::Absent,
                (_, Some(value)) => FailureTest::Equals(Document::of(value)),
                (_, None) => FailureTest::Truthy,
            };
            let is_unfit = |message: &String| message.trim().is_empty() || message.chars().count() > LONGEST_MESSAGE;
            if rule.message.as_ref().is_some_and(is_unfit) {
                self.faults.add(place.at("message"), format!("a message has 1 to {LONGEST_MESSAGE} characters"));
            }
            let path = self.faults.note(place, Path::parse(&rule.path));
            signs.extend(path.map(|path| FailureSign { path, test, message: rule.message }));
        }
        signs
    }

    fn response_headers(&mut self, names: Option<Vec<String>>, place: &Place) -> Vec<String> {
        let names = names.unwrap_or_default();
        if names.len() > MOST_HEADERS {
            self.faults.add(place.clone(), format!("the model can be given at most {MOST_HEADERS} headers"));
        }
        for (index, name) in names.iter().enumerate() {
            if HeaderName::try_from(name).is_err() {
                self.faults.add(place.at(index), "not a header's name");
            }
        }
        names
    }
}

/// A bare name is sensitive wherever it stands, since an endpoint may echo it inside anything.
fn anywhere_if_bare(text: &str) -> String {
    if text.contains(['.', '$', '[']) { text.to_owned() } else { format!("$..[{}]", json::text(text.trim())) }
}
