//! From a `postgres://` URL to what it takes to connect.

use std::error::Error;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Result, StoreError};

/// A PostgreSQL server, and how to reach it.
#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    /// TLS is required and verified unless the server is on this machine or the URL says `sslmode=disable`.
    pub fn parse(url: &str) -> Result<Self> {
        let bad = |error: &dyn Error| StoreError::Setup(format!("the PostgreSQL URL is not usable: {error}"));
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        let option = |name: &str| {
            url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value)
        };
        let others = query.split('&').filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="));
        let mut config: Config =
            format!("{start}?{}", others.collect::<Vec<_>>().join("&")).parse().map_err(|error| bad(&error))?;
        let is_remote = |host: &Host| matches!(host, Host::Tcp(name) if name != "localhost" && !name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()));
        let secure = match option("sslmode").as_deref() {
            Some("disable") => false,
            None | Some("prefer" | "allow") => config.get_hosts().iter().any(is_remote),
            Some(_) => true,
        };
        config.ssl_mode(if secure { SslMode::Require } else { SslMode::Disable }).application_name("midcall");
        let mut roots = rustls::RootCertStore::empty();
        if let Some(file) = option("sslrootcert").filter(|file| file != "system") {
            let certificates = CertificateDer::pem_file_iter(&*file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            roots.add_parsable_certificates(certificates.map_err(|error| bad(&error))?);
        } else if secure {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds with only a C compiler"
        )]
        let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(|error| bad(&error))?;
        Ok(Self { config, tls: MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()) })
    }
}
