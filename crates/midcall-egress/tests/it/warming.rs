use std::time::Duration;

use midcall_egress::{Client, Destination, Setup};
use tokio::time::sleep;

use crate::rig::{destination, fetch, post};
use crate::stub::{CONNECT, Stub};

const SECOND: Duration = Duration::from_secs(1);

fn api() -> Destination {
    destination("http://api.test")
}

/// Makes a request, and says whether a connection was ready for it.
async fn is_ready(client: &Client) -> bool {
    let mut setup = Setup::default();
    client.connect(&api(), &mut setup).await.unwrap().send(post()).await.unwrap().read().await.unwrap();
    setup.reused
}

#[tokio::test(start_paused = true)]
async fn many_calls_warm_one_connection_and_send_nothing() {
    let (stub, client) = Stub::new("1.0.0.1");
    let _calls: Vec<_> = (0..50).map(|_| client.warm(&api()).unwrap()).collect();
    sleep(SECOND * 30).await;
    assert_eq!((stub.dials().as_str(), stub.state.lock().requests), ("0 1.0.0.1", 0));
    assert!(is_ready(&client).await);
}

#[tokio::test(start_paused = true)]
async fn a_request_takes_the_connection_that_is_being_warmed() {
    let (stub, client) = Stub::new("1.0.0.1");
    let _call = client.warm(&api());
    sleep(CONNECT / 2).await;
    fetch(&client, &api()).await.unwrap();
    assert_eq!(stub.dials(), "0 1.0.0.1");
}

#[tokio::test(start_paused = true)]
async fn warming_dials_no_blocked_address_and_only_so_many_destinations() {
    let (stub, client) = Stub::new("10.0.0.1");
    let mut calls: Vec<_> = (0..100).filter_map(|n| client.warm(&destination(&format!("http://{n}.test")))).collect();
    sleep(SECOND * 5).await;
    assert_eq!((calls.len(), stub.dials().as_str()), (64, ""));
    calls.pop();
    assert!(client.warm(&api()).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_replaced_before_the_servers_idle_limit() {
    for (seconds, says) in [(60, false), (5, true), (5, false)] {
        let (stub, client) = Stub::new("1.0.0.1");
        stub.state.lock().idle_limit = Some((seconds, says));
        let _call = client.warm(&api());
        fetch(&client, &api()).await.unwrap();
        // A limit that is not said is learnt from the first close.
        sleep(SECOND * if says { 1 } else { 8 }).await;
        for _ in 0..2000 {
            sleep(SECOND / 10).await;
            assert_eq!(stub.state.lock().open, 1, "a limit of {seconds} s: {}", stub.dials());
        }
        assert!(is_ready(&client).await);
        assert!(stub.state.lock().dials.len() as u64 <= 3 + 2 * 210 / (seconds - 1), "{}", stub.dials());
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_not_used_close_to_the_servers_idle_limit() {
    let (stub, client) = Stub::new("1.0.0.1");
    stub.state.lock().idle_limit = Some((5, true));
    for (idle_ms, ready) in [(0, false), (3900, true), (4100, false)] {
        sleep(Duration::from_millis(idle_ms)).await;
        assert_eq!(is_ready(&client).await, ready);
    }
}

#[tokio::test(start_paused = true)]
async fn warming_backs_off_and_recovers() {
    let (stub, client) = Stub::new("1.0.0.8");
    let _call = client.warm(&api());
    sleep(SECOND * 100).await;
    let seconds: Vec<_> = stub.state.lock().dials.iter().map(|(at, _)| at / 1000).collect();
    assert_eq!(seconds, [0, 1, 3, 7, 15, 31, 61, 91]);
    stub.state.lock().addresses = "1.0.0.1";
    sleep(SECOND * 30).await;
    assert!(is_ready(&client).await);
}

#[tokio::test(start_paused = true)]
async fn connections_end_after_their_calls_or_with_their_tenant() {
    let (stub, client) = Stub::new("1.0.0.1");
    let call = client.warm(&api());
    sleep(SECOND).await;
    drop(call);
    sleep(SECOND * 60).await;
    assert_eq!((stub.dials(), stub.state.lock().open), ("0 1.0.0.1".into(), 0));
    fetch(&client, &api()).await.unwrap();
    drop(client);
    sleep(SECOND * 2).await;
    assert_eq!(stub.state.lock().open, 0);
}
