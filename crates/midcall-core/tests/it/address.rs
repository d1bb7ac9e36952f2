//! No test here opens a socket.

use std::net::{IpAddr, Ipv4Addr};

use midcall_core::address::Reason::{Documentation, LinkLocal, Loopback, Multicast, Private, Reserved, SharedNat};
use midcall_core::address::{Allow, Origin, Policy, Reason, allow_flag, classify};
use proptest::prelude::*;

use crate::rig;

const IPV4: [(&str, Reason); 16] = [
    ("0.0.0.0/8", Reserved),
    ("10.0.0.0/8", Private),
    ("100.64.0.0/10", SharedNat),
    ("127.0.0.0/8", Loopback),
    ("168.63.129.16/32", Reserved),
    ("169.254.0.0/16", LinkLocal),
    ("172.16.0.0/12", Private),
    ("192.0.0.0/24", Reserved),
    ("192.0.2.0/24", Documentation),
    ("192.88.99.0/24", Reserved),
    ("192.168.0.0/16", Private),
    ("198.18.0.0/15", Reserved),
    ("198.51.100.0/24", Documentation),
    ("203.0.113.0/24", Documentation),
    ("224.0.0.0/4", Multicast),
    ("240.0.0.0/4", Reserved),
];

fn check_in_every_form(address: Ipv4Addr) {
    let range = IPV4.iter().find(|(range, _)| range.parse::<ipnet::Ipv4Net>().unwrap().contains(&address));
    let expected = range.map_or(Ok(()), |(_, reason)| Err(*reason));
    let bits = address.to_bits();
    let six_to_four = format!("2002:{:x}:{:x}::1", bits >> 16, bits & 0xffff);
    for form in [
        address.to_string(),
        format!("::ffff:{address}"),
        format!("64:ff9b::{address}"),
        format!("2a00::5efe:{address}"),
        six_to_four,
    ] {
        assert_eq!(classify(form.parse().unwrap()), expected, "{form}");
    }
}

#[test]
fn both_ends_of_each_ipv4_range_and_the_addresses_just_outside() {
    for (range, _) in IPV4 {
        let range: ipnet::Ipv4Net = range.parse().unwrap();
        let (first, last) = (range.network().to_bits(), range.broadcast().to_bits());
        for bits in [first.wrapping_sub(1), first, last, last.wrapping_add(1)] {
            check_in_every_form(bits.into());
        }
    }
}

#[test]
fn ipv6_passes_only_as_global_unicast() {
    for (addresses, expected) in [
        ("2000:: 2001:200:: 2001:db7:ffff:: 2001:db9:: 2003:: 3ffe:ffff:: 3fff:1000:: 3fff:ffff::", Ok(())),
        ("::1", Err(Loopback)),
        ("fc00:: fdff:ffff::", Err(Private)),
        ("fe80:: febf:ffff::", Err(LinkLocal)),
        ("ff00:: ff02::1", Err(Multicast)),
        ("2001:db8:: 2001:db8:ffff:: 3fff:: 3fff:fff::", Err(Documentation)),
        (
            ":: ::2 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::1 100:: 1fff:ffff:: 2001:: 2001:1ff:: 4000:: fbff:: fe00:: fec0::",
            Err(Reserved),
        ),
    ] {
        for address in addresses.split(' ') {
            assert_eq!(classify(address.parse().unwrap()), expected, "{address}");
        }
    }
}

fn origin(url: &str) -> Origin {
    Origin::of(&url.parse().unwrap()).unwrap()
}

#[test]
fn other_spellings_of_loopback_are_evident() {
    for host in
        ["2130706433", "0x7f.1", "0177.0.0.1", "127.1", "①②⑦.0.0.1", "[::ffff:7f00:1]", "LOCALHOST.", "a.localhost"]
    {
        assert_eq!(origin(&format!("http://{host}")).evident_address().map(classify), Some(Err(Loopback)), "{host}");
    }
    assert_eq!(origin("http://localhost.example").evident_address(), None);
}

#[test]
fn an_allow_widens_the_policy_by_no_more_than_it_says() {
    for (allow, url, address, passes) in [
        ("10.0.0.1", "http://a.example", "10.0.0.1", true),
        ("10.0.0.1", "http://a.example", "::ffff:10.0.0.1", true),
        ("10.0.0.1", "http://a.example", "10.0.0.2", false),
        ("10.0.0.0/24:443", "https://a.example", "10.0.0.255", true),
        ("10.0.0.0/24:443", "https://a.example", "10.0.1.0", false),
        ("10.0.0.0/24:443", "http://a.example", "10.0.0.1", false),
        ("[::1]:81", "http://[::1]:81", "::1", true),
        ("[::1]:81", "http://[::1]:82", "::1", false),
        ("fd00::/8", "http://a.example", "fd01::1", true),
        ("CRM.example", "http://crm.example.", "10.0.0.1", true),
        ("crm.example", "http://a.crm.example", "10.0.0.1", false),
        ("localhost", "http://127.0.0.1", "127.0.0.1", false),
    ] {
        let checked = Policy(vec![allow.parse().unwrap()]).check(&origin(url), address.parse().unwrap());
        assert_eq!(checked.is_ok(), passes, "{allow} for {url} at {address}");
    }
    for wrong in ["", "*", "*.example", "http://a.example", "10.0.0.0/33", "a.example:99999", "10.0.0"] {
        assert!(wrong.parse::<Allow>().is_err(), "{wrong}");
    }
}

#[test]
fn the_suggested_flag_permits_the_address() {
    for (url, address) in
        [("http://localhost:81", "::1"), ("https://[fd00::1]", "fd00::1"), ("http://10.0.0.1", "10.0.0.1")]
    {
        let allow = allow_flag(&origin(url)).strip_prefix("--allow ").unwrap().parse().unwrap();
        let address: IpAddr = address.parse().unwrap();
        assert_eq!(
            Policy(vec![allow]).check(&origin(url), address).unwrap().address(),
            (address, origin(url).port).into()
        );
    }
}

proptest! {
    #![proptest_config(rig::config())]

    #[test]
    fn any_ipv4_address_is_judged_alike_in_every_form(bits: u32) {
        check_in_every_form(bits.into());
    }
}
