//! Where requests may go.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use url::{Host, Url};

/// Why an address is not globally routable unicast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("private")]
    Private,
    #[error("loopback")]
    Loopback,
    #[error("link-local")]
    LinkLocal,
    #[error("carrier-grade NAT")]
    SharedNat,
    #[error("multicast")]
    Multicast,
    #[error("documentation")]
    Documentation,
    #[error("reserved")]
    Reserved,
}

/// Follows IANA's registries of special-purpose addresses.
pub fn classify(address: IpAddr) -> Result<(), Reason> {
    match address {
        IpAddr::V4(address) => classify_v4(address),
        IpAddr::V6(address) => classify_v6(address),
    }
}

fn classify_v4(address: Ipv4Addr) -> Result<(), Reason> {
    match address.octets() {
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Err(Reason::Private),
        [127, ..] => Err(Reason::Loopback),
        [169, 254, ..] => Err(Reason::LinkLocal),
        [100, 64..=127, ..] => Err(Reason::SharedNat),
        [224..=239, ..] => Err(Reason::Multicast),
        [192, 0, 2, _] | [198, 51, 100, _] | [203, 0, 113, _] => Err(Reason::Documentation),
        [0 | 240..=255, ..] | [192, 0, 0, _] | [192, 88, 99, _] | [198, 18..=19, ..] => Err(Reason::Reserved),
        // Public by its number, but it is Azure's address for a virtual machine's own host.
        [168, 63, 129, 16] => Err(Reason::Reserved),
        _ => Ok(()),
    }
}

fn classify_v6(address: Ipv6Addr) -> Result<(), Reason> {
    let carried = |high: u16, low: u16| classify_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => Err(Reason::Loopback),
        // IPv4-mapped, NAT64 and 6to4.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            carried(high, low)
        }
        [0xfc00..=0xfdff, ..] => Err(Reason::Private),
        [0xfe80..=0xfebf, ..] => Err(Reason::LinkLocal),
        [0xff00..=0xffff, ..] => Err(Reason::Multicast),
        [0x2001, 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => Err(Reason::Documentation),
        // Protocol assignments, Teredo among them.
        [0x2001, 0..=0x1ff, ..] => Err(Reason::Reserved),
        // ISATAP.
        [0x2000..=0x3fff, _, _, _, 0 | 0x200, 0x5efe, high, low] => carried(high, low),
        [0x2000..=0x3fff, ..] => Ok(()),
        _ => Err(Reason::Reserved),
    }
}

/// A scheme, host and port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub https: bool,
    pub host: Host,
    pub port: u16,
    /// The value of the `Host` header.
    pub authority: http::uri::Authority,
}

/// Why a URL has no origin that requests can go to.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OriginError {
    #[error("not a URL: {0}")]
    Syntax(#[from] url::ParseError),
    #[error("the URL must begin with http:// or https://")]
    Scheme,
    #[error("the URL may not hold a user name or password; use `auth: {{type: basic}}`")]
    Credentials,
}

impl Origin {
    /// The origin of an http or https URL.
    pub fn of(url: &Url) -> Result<Self, OriginError> {
        let (Some(host), Some(port), "http" | "https") = (url.host(), url.port_or_known_default(), url.scheme()) else {
            return Err(OriginError::Scheme);
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(OriginError::Credentials);
        }
        let authority = url.authority().parse().map_err(|_| url::ParseError::InvalidDomainCharacter)?;
        Ok(Self { https: url.scheme() == "https", host: host.to_owned(), port, authority })
    }

    /// The address, where it can be told without DNS.
    pub fn evident_address(&self) -> Option<IpAddr> {
        let ends_in_localhost = |name: &str| name.trim_end_matches('.').rsplit('.').next() == Some("localhost");
        let is_localhost = matches!(&self.host, Host::Domain(name) if ends_in_localhost(name));
        self.literal_address().or(is_localhost.then_some(Ipv4Addr::LOCALHOST.into()))
    }

    /// The address, if the host is written as one.
    pub fn literal_address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
            Host::Domain(_) => None,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.https { "https" } else { "http" }, self.authority)
    }
}

/// One `--allow`: an address, a CIDR range or a host name, with an optional port.
#[derive(Clone, Debug, PartialEq)]
pub struct Allow {
    subject: Subject,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Subject {
    Range(IpNet),
    Name(String),
}

/// Text that is not an [`Allow`].
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not an address, a CIDR range or a host name, with an optional :port")]
pub struct BadAllow(String);

impl FromStr for Allow {
    type Err = BadAllow;

    fn from_str(text: &str) -> Result<Self, BadAllow> {
        let subject = |text: &str| {
            let bare = text.trim_start_matches('[').trim_end_matches(']');
            let range = bare.parse().ok().or_else(|| bare.parse::<IpAddr>().ok().map(IpNet::from));
            range.map(Subject::Range).or_else(|| match Host::parse(text) {
                Ok(Host::Domain(name)) if !name.contains('*') => Some(Subject::Name(name.trim_end_matches('.').into())),
                _ => None,
            })
        };
        let text = text.trim();
        let with_port = || {
            let (host, port) = text.rsplit_once(':')?;
            Some(Self { subject: subject(host)?, port: Some(port.parse().ok()?) })
        };
        subject(text)
            .map(|subject| Self { subject, port: None })
            .or_else(with_port)
            .ok_or_else(|| BadAllow(text.into()))
    }
}

/// The addresses that requests may go to, beside public ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy(pub Vec<Allow>);

/// An address that passed the check. Only [`Policy::check`] makes one, and nothing else is dialled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Permitted(SocketAddr);

impl Permitted {
    /// With its port.
    pub fn address(self) -> SocketAddr {
        self.0
    }
}

impl Policy {
    /// Checks one of the addresses that the origin's host has.
    pub fn check(&self, origin: &Origin, address: IpAddr) -> Result<Permitted, Reason> {
        let allows = |allow: &Allow| {
            let fits_port = allow.port.is_none_or(|port| port == origin.port);
            let fits_host = match (&allow.subject, &origin.host) {
                (Subject::Range(range), _) => range.contains(&address.to_canonical()),
                (Subject::Name(name), Host::Domain(host)) => host.trim_end_matches('.') == name,
                (Subject::Name(_), _) => false,
            };
            fits_port && fits_host
        };
        if !self.0.iter().any(allows) {
            classify(address)?;
        }
        Ok(Permitted(SocketAddr::new(address, origin.port)))
    }
}

/// The narrowest flag that would let requests reach the origin.
pub fn allow_flag(origin: &Origin) -> String {
    format!("--allow {}:{}", origin.host, origin.port)
}
