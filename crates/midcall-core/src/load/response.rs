//! The part of a tool that reads its answer.

use super::Loader;
use super::tool::Places;
use crate::fault::Place;
use crate::path::Path;
use crate::profile::Profile;
use crate::response::Reading;
use crate::{call, json, spec};

/// Each may go through the whole of a response.
const MOST_SEARCHES: usize = 100;

impl Loader<'_> {
    pub(super) fn reading(&mut self, spec: &spec::Tool, profile: &Profile, places: &Places) -> Reading {
        let mut path = |text: &str, place: Place| self.faults.note(place, Path::parse(text));
        let (response, place) = (spec.response.clone().unwrap_or_default(), places.of("response"));
        let mut reading = Reading { unwrap: profile.unwrap, ..Reading::default() };
        for (index, variable) in spec.response_vars.iter().flatten().enumerate() {
            let found = path(&variable.json_path, places.of("response_vars").at(index).at("json_path"));
            reading.variables.extend(
                found
                    .filter(|_| !call::is_built_in(variable.name.trim()))
                    .map(|path| (variable.name.trim().to_owned(), path)),
            );
        }
        for (index, rule) in response.fail_when.into_iter().flatten().enumerate() {
            reading.fail_when.extend(path(&rule.path, place.at("fail_when").at(index)).map(|path| (path, rule.equals)));
        }
        let mut paths = |texts: Option<Vec<String>>, place: Place| {
            texts.iter().flatten().enumerate().filter_map(|(index, text)| path(text, place.at(index))).collect()
        };
        reading.select = paths(response.select, place.at("select"));
        reading.hide = paths(response.hide, place.at("hide"));
        // A bare name is sensitive wherever it stands, since an endpoint may echo it inside anything.
        let anywhere = |text: &String| {
            if text.contains(['.', '$', '[']) { text.clone() } else { format!("$..[{}]", json::text(text.trim())) }
        };
        reading.sensitive =
            paths(spec.sensitive.as_ref().map(|texts| texts.iter().map(anywhere).collect()), places.of("sensitive"));
        if reading.paths().filter(|path| path.searches()).count() > MOST_SEARCHES {
            let problem =
                format!("a tool has at most {MOST_SEARCHES} `sensitive` names and paths with `..`, `*`, `?` or `:`");
            self.faults.add(places.tool.clone(), problem);
        }
        reading
    }
}
