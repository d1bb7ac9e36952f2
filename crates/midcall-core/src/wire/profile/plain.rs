//! An ordinary API: no wrapper and no vendor headers.

use std::time::Duration;

use super::Profile;
use crate::spec::Retry;

/// `profile: plain`, which the other formats build on.
pub const PROFILE: Profile = Profile {
    name: "plain",
    timeout: Duration::from_secs(20),
    retry: Retry::Transient,
    shares_secret: false,
    headers: &[],
    wrap: None,
    needs_wrapper: false,
    sign: |_, _, _, _| {},
    unframe: None,
    unwrap: None,
};
