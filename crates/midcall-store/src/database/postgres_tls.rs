//! Which PostgreSQL servers are trusted, and what is presented to them.

use std::error::Error;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// What a URL says of TLS.
pub struct Trust<'a> {
    /// In place of the system's roots.
    pub roots_file: Option<&'a str>,
    /// False suits certificates that name no host, as Cloud SQL's.
    pub checks_name: bool,
    /// A client certificate and its key.
    pub identity_files: Option<(&'a str, &'a str)>,
}

#[derive(Debug)]
struct Verifier {
    chain: Arc<WebPkiServerVerifier>,
    /// A server that presents one of these itself has a self-signed certificate.
    given_roots: Vec<CertificateDer<'static>>,
    checks_name: bool,
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds with only a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.map_err(|error| format!("{file}: {error}"))?;
    if found.is_empty() { Err(format!("{file} holds no PEM certificate").into()) } else { Ok(found) }
}

impl Trust<'_> {
    /// For a connection without TLS, which need not read any roots.
    pub fn nobody() -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        Ok(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
    }

    pub fn config(&self) -> Result<ClientConfig> {
        let (given_roots, mut roots) = (self.roots_file.map(certificates).transpose()?, RootCertStore::empty());
        roots.add_parsable_certificates(
            given_roots.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
        );
        let chain = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build()?;
        let verifier = Verifier { chain, given_roots: given_roots.unwrap_or_default(), checks_name: self.checks_name };
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = self.identity_files else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_file(key).map_err(|error| format!("{key}: {error}"))?;
        Ok(builder.with_client_auth_cert(certificates(certificate)?, key)?)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // The handshake proves that the server has this very certificate's key, which says more than any name.
        if self.given_roots.iter().any(|root| root == certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        match self.chain.verify_server_cert(certificate, intermediates, name, ocsp_response, now) {
            // The name is checked last, so all else has passed.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chain.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chain.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chain.supported_verify_schemes()
    }
}
