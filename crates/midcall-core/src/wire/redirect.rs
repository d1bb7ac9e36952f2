//! Which redirects are followed, and with what.

use std::sync::Arc;

use http::Method;
use url::{Position, Url};

use crate::address::Origin;
use crate::spec::Effect;

/// The most redirects that one attempt follows.
pub const MAX_HOPS: u8 = 3;

/// Where a tool's redirects may lead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Redirects {
    SameOrigin,
    /// Set by `execution.follow_redirects`.
    AnyOrigin,
}

/// One request of an attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Hop {
    pub origin: Arc<Origin>,
    pub method: Method,
    pub target: String,
    /// Whether it carries the tool's headers, credentials and signatures. Once lost, never regained.
    pub trusted: bool,
    /// An earlier hop may have done the work.
    pub after_acting: bool,
}

impl Hop {
    /// Whether its address differs from the `first` hop's by more than a last slash.
    pub fn has_left(&self, first: &Self) -> bool {
        let parts = |target| {
            let (path, query) = str::split_once(target, '?').unwrap_or((target, ""));
            (path.trim_end_matches('/'), query)
        };
        self.origin != first.origin || parts(&self.target) != parts(&first.target)
    }

    /// The request that an answer of `status` with this `location` leads to, if it is to be followed.
    pub fn follow(&self, status: u16, location: &str, redirects: Redirects, effect: Effect) -> Option<Self> {
        let url = Url::parse(&format!("{}{}", self.origin, self.target)).ok()?.join(location).ok()?;
        let origin = Origin::of(&url).ok()?;
        let same_origin = origin == *self.origin;
        let is_get = self.method == Method::GET;
        let may_leave_origin = redirects == Redirects::AnyOrigin;
        let would_move_action = effect.is_action() && !self.after_acting;
        let acted = matches!(status, 302 | 303);
        let followed = match status {
            _ if self.origin.https && !origin.https => false,
            301 | 302 | 303 | 307 | 308 if same_origin && is_get => true,
            307 | 308 if same_origin => true,
            302 | 303 => may_leave_origin,
            // The request itself is wanted elsewhere, and only a bare GET may go there.
            301 | 307 | 308 => may_leave_origin && is_get && !would_move_action,
            _ => false,
        };
        followed.then(|| Self {
            origin: Arc::new(origin),
            method: if acted { Method::GET } else { self.method.clone() },
            target: url[Position::BeforePath..Position::AfterQuery].to_owned(),
            trusted: self.trusted && same_origin,
            after_acting: self.after_acting || acted,
        })
    }
}
