//! From a `postgres://` URL to what it takes to connect.

use std::borrow::Cow;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::postgres_tls::Trust;
use crate::{Result, StoreError};

/// libpq's options that the driver does not know.
const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// A PostgreSQL server, and how to reach it.
#[derive(Clone)]
pub struct Address {
    pub(crate) config: Config,
    pub(crate) tls: MakeRustlsConnect,
    /// How often the node has lost touch with it. A connection from before may lead nowhere, as after a failover.
    pub(crate) outages: Arc<AtomicU64>,
}

fn unusable(cause: impl Display) -> StoreError {
    StoreError::Setup(format!("the PostgreSQL URL is not usable: {cause}"))
}

impl Address {
    /// TLS is required and verified unless the server is on this machine or the URL says `sslmode=disable`.
    pub fn parse(url: &str) -> Result<Self> {
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        let option = |name: &str| -> Option<Cow<str>> {
            url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value)
        };
        let is_for_the_driver = |pair: &&str| !pair.split_once('=').is_some_and(|(key, _)| TLS_OPTIONS.contains(&key));
        let others: Vec<_> = query.split('&').filter(is_for_the_driver).collect();
        let mut config: Config = format!("{start}?{}", others.join("&")).parse().map_err(unusable)?;
        let (mode, roots) = (option("sslmode"), option("sslrootcert").filter(|file| file != "system"));
        let uses_tls = match mode.as_deref() {
            Some("disable") => false,
            None | Some("prefer" | "allow") => config.get_hosts().iter().any(is_remote),
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => return Err(unusable("`sslmode` must be disable, prefer, require, verify-ca or verify-full")),
        };
        config.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable }).application_name("midcall");
        let (certificate, key) = (option("sslcert"), option("sslkey"));
        if certificate.is_some() != key.is_some() {
            return Err(unusable("`sslcert` and `sslkey` go together"));
        }
        let trust = Trust {
            // Anyone can get a certificate from the system's roots, so there the name is all that proves anything.
            checks_name: mode.as_deref() != Some("verify-ca") || roots.is_none(),
            roots_file: roots.as_deref(),
            identity_files: certificate.as_deref().zip(key.as_deref()),
        };
        let tls = if uses_tls { trust.config() } else { Trust::nobody() };
        Ok(Self { config, tls: MakeRustlsConnect::new(tls.map_err(unusable)?), outages: Arc::default() })
    }
}

fn is_remote(host: &Host) -> bool {
    let is_local = |name: &str| name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    matches!(host, Host::Tcp(name) if !is_local(name))
}
