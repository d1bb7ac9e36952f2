//! The console's files, built into the binary. They hold no tenant's data, so they need no key.

use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, LOCATION, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use http::{HeaderName, HeaderValue, StatusCode};
use midcall_engine::Error;

use crate::api::{Handled, Request, reply};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types \
    'none'";

const HEADERS: [(HeaderName, &str); 7] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (X_FRAME_OPTIONS, "DENY"),
    (REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    // After an upgrade, no module of the old version may meet one of the new.
    (CACHE_CONTROL, "no-cache"),
];

macro_rules! files {
    ($($media_type:literal: $($name:literal)*;)*) => {
        &[$($(($name, $media_type, include_str!(concat!("../console/", $name))),)*)*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "logo.svg";
    "text/css; charset=utf-8": "layout.css" "parts.css";
    "text/javascript; charset=utf-8":
        "main.js" "shell.js" "base/api.js" "base/calls.js" "base/dom.js" "base/format.js" "base/json.js"
        "base/session.js" "base/view.js" "invocation/card.js" "invocation/labels.js" "invocation/panes.js"
        "invocation/settle.js" "invocation/story.js" "invocation/timeline.js" "invocation/waterfall.js"
        "pages/call.js" "pages/calls.js" "pages/editor.js" "pages/events.js" "pages/log.js" "pages/sign-in.js"
        "pages/tool.js" "pages/tools.js" "pages/try.js" "pages/unsettled.js" "parts/basics.js" "parts/chart.js"
        "parts/dialog.js" "parts/icons.js" "parts/list.js" "parts/load-status.js" "parts/text-editor.js"
        "parts/usage.js" "trial/call.js" "trial/earlier.js" "trial/panel.js" "trial/schema-form.js" "trial/schema.js";
};

fn with_security_headers(media_type: &'static str, text: &'static str) -> Handled {
    let mut reply = reply::whole(StatusCode::OK, media_type, text);
    reply.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(reply)
}

/// The console's one page.
pub async fn page(_: Request) -> Handled {
    with_security_headers("text/html; charset=utf-8", include_str!("../console/index.html"))
}

/// A script, a style sheet or an image.
pub async fn file(request: Request) -> Handled {
    let (_, media_type, text) = FILES.iter().find(|(name, ..)| *name == request.id).ok_or(Error::NotFound("file"))?;
    with_security_headers(media_type, text)
}

/// The page's links are relative, so that it works below a proxy's prefix. They need it to have no final slash.
pub async fn without_slash(_: Request) -> Handled {
    let mut reply = reply::empty(StatusCode::TEMPORARY_REDIRECT);
    reply.headers_mut().insert(LOCATION, HeaderValue::from_static("../console"));
    Ok(reply)
}
