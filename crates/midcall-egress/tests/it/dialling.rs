//! Which of a name's addresses are dialled, and when.

use midcall_core::address::Reason;
use midcall_egress::{ConnectError, Setup};

use crate::rig::destination;
use crate::stub::{CONNECT, Stub};

async fn connect(addresses: &'static str) -> (Result<(), ConnectError>, String) {
    let (stub, client) = Stub::new(addresses);
    let connected = client.connect(&destination("http://api.test"), &mut Setup::default()).await;
    (connected.map(drop), stub.dials())
}

#[tokio::test(start_paused = true)]
async fn only_the_addresses_that_pass_are_dialled() {
    let (connected, dials) = connect("10.0.0.1 ::ffff:127.0.0.1 1.0.0.8 169.254.0.1 fd00::1").await;
    assert!(matches!(connected, Err(ConnectError::Tcp(_))));
    assert_eq!(dials, "0 1.0.0.8");
    let (connected, dials) = connect("10.0.0.1 fd00::1").await;
    assert!(matches!(connected, Err(ConnectError::Blocked(Reason::Private))) && dials.is_empty());
    assert!(connect("").await.0.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_literal_address_and_a_changed_answer_are_checked_too() {
    let (stub, client) = Stub::new("1.0.0.1");
    let mut setup = Setup::default();
    let _busy = client.connect(&destination("http://api.test"), &mut setup).await.unwrap();
    assert_eq!((setup.connect, setup.reused), (CONNECT, false));
    let literal = client.connect(&destination("http://10.0.0.1"), &mut setup).await;
    stub.state.lock().addresses = "10.0.0.1";
    for refused in [literal, client.connect(&destination("http://api.test"), &mut setup).await] {
        assert!(matches!(refused, Err(ConnectError::Blocked(Reason::Private))));
    }
    assert_eq!(stub.dials(), "0 1.0.0.1");
}

#[tokio::test(start_paused = true)]
async fn addresses_race_with_a_head_start_and_the_families_take_turns() {
    for (addresses, expected) in [
        ("1.0.0.1 1.0.0.2", "0 1.0.0.1"),
        ("1.0.0.8 1.0.0.2", "0 1.0.0.8, 0 1.0.0.2"),
        ("1.0.0.9 1.0.1.9 1.0.0.1 2a00::9", "0 1.0.0.9, 100 2a00::9, 200 1.0.1.9, 300 1.0.0.1"),
    ] {
        let (connected, dials) = connect(addresses).await;
        assert_eq!((connected.is_ok(), dials.as_str()), (true, expected));
    }
}

#[tokio::test(start_paused = true)]
async fn connecting_gives_up_after_eight_addresses_and_ten_seconds() {
    let start = tokio::time::Instant::now();
    let (connected, dials) = connect("1.0.0.9 ".repeat(20).leak()).await;
    assert!(matches!(connected, Err(ConnectError::TimedOut)));
    assert_eq!((dials.split(',').count(), start.elapsed().as_secs()), (8, 10));
}
