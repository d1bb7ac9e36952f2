use std::sync::Arc;

use midcall_core::credential::Tls;
use midcall_egress::{ConnectError, Destination, Options, Setup, check_tls};

use crate::rig::{self, Authority, client, fetch, https, label};

fn with(to: &Destination, ca: Option<String>, identity: Option<(String, String)>) -> Destination {
    Destination { tls: Some(Arc::new(Tls { ca, identity })), ..to.clone() }
}

#[tokio::test]
async fn the_server_chooses_the_protocol_and_the_connection_is_reused() {
    let authority = Authority::new();
    for (protocol, version) in [("h2", "HTTP/2.0"), ("http/1.1", "HTTP/1.1")] {
        let (client, to) = (authority.client(), https(authority.acceptor(protocol, None)).await);
        for _ in 0..2 {
            assert_eq!(fetch(&client, &to).await.unwrap(), format!("0:Full {version} api.test /a?b ping"));
        }
    }
}

#[tokio::test]
async fn a_session_is_resumed_but_never_across_tenants() {
    let authority = Authority::new();
    let to = https(authority.acceptor("http/1.1", None)).await;
    let allow = vec!["127.0.0.1".parse().unwrap()];
    let egress = rig::egress(Options { extra_roots: Some(authority.pem()), allow, ..Options::default() });
    let client = egress.client(Vec::new());
    assert_eq!(label(&client, &to).await, "0:Full");
    let _busy = client.connect(&to, &mut Setup::default()).await.unwrap();
    assert_eq!([label(&client, &to).await, label(&egress.client(Vec::new()), &to).await], ["1:Resumed", "2:Full"]);
}

#[tokio::test]
async fn a_certificate_must_be_trusted_and_for_the_host() {
    let authority = Authority::new();
    let to = https(authority.acceptor("h2", None)).await;
    let untrusted = client(Options::default()).connect(&to, &mut Setup::default()).await;
    assert!(matches!(untrusted, Err(ConnectError::Tls(cause)) if cause.to_string().contains("UnknownIssuer")));
    let other = rig::destination(&format!("https://other.test:{}", to.origin.port));
    assert_eq!(fetch(&authority.client(), &other).await.unwrap_err(), "TLS: the certificate is for another host");
}

#[tokio::test]
async fn a_tools_own_authority_replaces_the_others_for_that_tool_alone() {
    let (operators, own) = (Authority::new(), Authority::new());
    let (public, private) = (https(operators.acceptor("h2", None)).await, https(own.acceptor("h2", None)).await);
    let client = operators.client();
    for (to, trusted) in [
        (with(&private, Some(own.pem()), None), true),
        (private, false),
        (public.clone(), true),
        (with(&public, Some(own.pem()), None), false),
    ] {
        assert_eq!(fetch(&client, &to).await.is_ok(), trusted);
    }
}

#[tokio::test]
async fn mutual_tls_presents_the_tools_identity_and_no_other_tool_borrows_it() {
    let (servers, clients) = (Authority::new(), Authority::new());
    let (client, to) = (servers.client(), https(servers.acceptor("http/1.1", Some(&clients))).await);
    assert_eq!(label(&client, &with(&to, None, Some(clients.issue("tool")))).await, "0:Full");
    assert!(fetch(&client, &to).await.is_err());
    assert!(fetch(&client, &with(&to, None, Some(servers.issue("tool")))).await.is_err());
}

#[test]
fn unusable_certificates_and_keys_are_found_at_load() {
    let authority = Authority::new();
    let ((certificate, key), (_, other_key)) = (authority.issue("a"), authority.issue("b"));
    let check = |ca: &str, key: &str| {
        check_tls(&Tls { ca: Some(ca.into()), identity: Some((certificate.clone(), key.into())) })
    };
    assert!(check(&authority.pem(), &key).is_ok());
    for (ca, key) in [("no PEM", key.as_str()), (&authority.pem(), "no PEM"), (&authority.pem(), &other_key)] {
        assert!(check(ca, key).is_err());
    }
}
