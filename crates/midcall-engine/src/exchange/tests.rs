//! The timing of attempts, on a paused clock. Nothing here waits for the store or a socket, since a paused clock skips
//! ahead while other threads work.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use midcall_core::call::{CallState, NewCall};
use midcall_core::id::Id;
use midcall_core::outcome::{Code, Status};
use midcall_core::request::Input;
use midcall_core::response::Ending;
use midcall_core::template::Arguments;
use midcall_egress::{Client, Egress, Network, Options, Stream};
use midcall_store::{Access, Location, Store};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::Step::{Close, Silence, Wait, Write};
use super::{Budgets, Exchange, Outbound};

/// On a runtime of its own, whose clock runs.
static STORE: LazyLock<(Store, Runtime)> = LazyLock::new(|| {
    let opening = std::thread::spawn(|| {
        let runtime = Runtime::new().unwrap();
        (runtime.block_on(Store::open(Location::default(), None, Access::Serve)).unwrap(), runtime)
    });
    opening.join().unwrap()
});

/// What the server does once it has read a request.
#[derive(Clone)]
enum Step {
    Wait(u64),
    Write(String),
    Close,
    Silence,
}

fn status(code: u16) -> Step {
    Write(format!("HTTP/1.1 {code} X\r\nContent-Length: 0\r\n\r\n"))
}

fn with_header(code: u16, header: &str) -> Step {
    Write(format!("HTTP/1.1 {code} X\r\n{header}\r\nContent-Length: 0\r\n\r\n"))
}

fn half_a_body(code: u16) -> Step {
    Write(format!("HTTP/1.1 {code} X\r\nContent-Length: 2\r\n\r\n{{"))
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Default)]
struct Script {
    /// The last is repeated.
    answers: VecDeque<Vec<Step>>,
    resolving_takes: u64,
    dialling_takes: u64,
    refusals: usize,
    dials: usize,
    requests: Vec<(Instant, String)>,
}

struct Stub(Arc<Mutex<Script>>, Arc<Mutex<CancellationToken>>);

impl Network for Stub {
    fn resolve<'a>(&'a self, _: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        let takes = ms(self.0.lock().resolving_takes);
        Box::pin(async move {
            sleep(takes).await;
            Ok(vec![[127, 0, 0, 1].into()])
        })
    }

    fn dial(&self, _: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let takes = ms(self.0.lock().dialling_takes);
            sleep(takes).await;
            let mut script = self.0.lock();
            script.dials += 1;
            if script.dials <= script.refusals {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            let (near, far) = tokio::io::duplex(1 << 16);
            tokio::spawn(self.1.lock().clone().run_until_cancelled_owned(serve(far, self.0.clone())));
            Ok(Box::new(near) as Box<dyn Stream>)
        })
    }
}

async fn serve(mut stream: DuplexStream, script: Arc<Mutex<Script>>) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = stream.read(&mut buffer).await? {
        let steps = {
            let mut script = script.lock();
            script.requests.push((Instant::now(), String::from_utf8_lossy(&buffer[..length]).into_owned()));
            if script.answers.len() > 1 { script.answers.pop_front() } else { script.answers.front().cloned() }
        };
        for step in steps.unwrap() {
            match step {
                Wait(count) => sleep(ms(count)).await,
                Write(text) => stream.write_all(text.as_bytes()).await?,
                Close => return Ok(()),
                Silence => std::future::pending().await,
            }
        }
    }
    Ok(())
}

struct Case {
    effect: &'static str,
    retry: &'static str,
    timeout: u64,
    cancel_at: Option<u64>,
    script: Arc<Mutex<Script>>,
    /// Cancelling it closes the connections that are open.
    open: Arc<Mutex<CancellationToken>>,
    client: Client,
    outbound: Arc<Outbound>,
    /// When the node loses its lease.
    lease_ends_at: u64,
    call: Id,
    name: &'static str,
    /// The tool's `response` field.
    response: Value,
}

struct Seen {
    ending: Ending,
    /// What came of listening after the deadline.
    late: Option<Ending>,
    /// When each request arrived, and when the exchange ended, in milliseconds from its start.
    sent_at: Vec<u64>,
    ended_at: u64,
}

impl Seen {
    fn timeline(&self) -> (&[u64], u64) {
        (&self.sent_at, self.ended_at)
    }

    fn status(&self) -> Option<u16> {
        self.ending.outcome.http_status
    }

    fn code(&self) -> Option<Code> {
        self.ending.outcome.code()
    }

    fn in_doubt(&self) -> bool {
        self.ending.outcome.status == Status::Unknown
    }
}

fn case(effect: &'static str, answers: &[&[Step]]) -> Case {
    let answers = answers.iter().map(|steps| steps.to_vec()).collect();
    let (script, open) = (Arc::new(Mutex::new(Script { answers, ..Script::default() })), Arc::<Mutex<_>>::default());
    let network: Arc<dyn Network> = Arc::new(Stub(script.clone(), open.clone()));
    let options = Options { allow: vec!["127.0.0.1".parse().unwrap()], network: Some(network), ..Options::default() };
    let client = Egress::new(options).unwrap().client(Vec::new());
    let outbound = Outbound::new(Budgets::new(Budgets::ANSWER_BYTES), STORE.0.scope(Id(1)), TaskTracker::new());
    Case {
        effect,
        retry: "transient",
        timeout: 10_000,
        cancel_at: None,
        script,
        open,
        client,
        outbound,
        lease_ends_at: u64::MAX,
        call: Id(1),
        name: "t",
        response: json!({}),
    }
}

impl Case {
    fn with(self, change: impl FnOnce(&mut Script)) -> Self {
        change(&mut self.script.lock());
        self
    }

    /// The code of each of `count` invocations, of which each `per_call` come from one call. No time passes between them.
    async fn codes(&mut self, count: i64, per_call: i64) -> Vec<Option<Code>> {
        let mut codes = Vec::new();
        for number in 0..count {
            self.call = Id(number / per_call);
            codes.push(self.run_and_linger(0).await.code());
        }
        codes
    }

    async fn run(&self) -> Seen {
        // Long enough for a stray attempt to show.
        self.run_and_linger(20_000).await
    }

    async fn run_and_linger(&self, linger: u64) -> Seen {
        let definition = json!({
            "name": self.name,
            "url": "http://localhost/t",
            "effect": self.effect,
            "execution": {"retry": self.retry, "timeout_ms": self.timeout},
            "response": self.response,
        });
        let catalog = Arc::new(crate::load_tools(&definition.to_string()).unwrap());
        let tool = catalog.tool(self.name).unwrap();
        let endpoint = tool.endpoint.as_ref().unwrap();
        let call = CallState::start(self.call, "tenant", NewCall::default(), crate::random_uuid()).unwrap();
        let arguments = &Arguments::new();
        let input = Input { name: "t", call: &call, arguments, turn: 1, tool_call_id: None, idempotency_key: "key" };
        let (started, stop) = (Instant::now(), CancellationToken::new());
        match (self.cancel_at, stop.clone()) {
            (None, _) => {}
            (Some(0), stop) => stop.cancel(),
            (Some(at), stop) => drop(tokio::spawn(async move {
                sleep(ms(at)).await;
                stop.cancel();
            })),
        }
        let exchange = Exchange {
            client: &self.client,
            outbound: &self.outbound,
            catalog: &catalog,
            tool,
            asked_about: None,
            request: &endpoint.build(input).unwrap(),
            call: &call,
            sensitive: None,
            ledger: None,
            tool_call_id: None,
            traceparent: None,
            tracestate: None,
            started,
            deadline: started + ms(self.timeout),
            stop: &stop,
            may_send: &|| started.elapsed() < ms(self.lease_ends_at),
            in_doubt: false,
            keep_body: false,
        };
        let earlier = self.script.lock().requests.len();
        let (ending, overdue) = exchange.run().await;
        let since_start = |at: Instant| (at - started).as_millis() as u64;
        let ended_at = since_start(Instant::now());
        let late = if let Some(overdue) = overdue { Some(exchange.late_answer(overdue).await) } else { None };
        sleep(ms(linger)).await;
        let sent_at = self.script.lock().requests[earlier..].iter().map(|(at, _)| since_start(*at)).collect();
        Seen { ending, late, sent_at, ended_at }
    }
}

#[tokio::test(start_paused = true)]
async fn three_attempts_are_spaced_from_the_end_of_each() {
    let case = case("read", &[&[Wait(100), status(500)]]);
    let seen = case.run().await;
    assert_eq!((seen.timeline(), seen.status()), ((&[0, 600, 1200][..], 1300), Some(500)));
    let starts: Vec<_> = seen.ending.attempts.iter().map(|attempt| attempt.start / 1000).collect();
    assert_eq!(starts, seen.sent_at.iter().map(|at| *at as u32).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_retry_has_the_same_body_and_key() {
    let case = case("write", &[&[status(429)], &[status(200)]]);
    assert_eq!(case.run().await.status(), Some(200));
    let script = case.script.lock();
    let [(_, first), (_, second)] = &script.requests[..] else { panic!("there were not two requests") };
    assert_eq!(first.split_once("\r\n\r\n").unwrap().1, second.split_once("\r\n\r\n").unwrap().1);
    assert!([first, second].iter().all(|request| request.contains("Idempotency-Key: key\r\n")));
}

#[tokio::test(start_paused = true)]
async fn retry_after_lengthens_the_wait_and_never_shortens_it() {
    for (asked, second) in [("2", 2000), ("0", 500), ("soon", 500), ("-1", 500), ("Sun, 06 Nov 1994 08:49:37 GMT", 500)]
    {
        let seen = case("write", &[&[with_header(429, &format!("Retry-After: {asked}"))], &[status(200)]]).run().await;
        assert_eq!(seen.sent_at, [0, second], "{asked}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_the_deadline_has_no_room_for_is_not_begun() {
    let busy = [with_header(503, "Retry-After: 2")];
    for (timeout, timeline) in [(2000, (&[0][..], 0)), (2001, (&[0, 2000][..], 2000))] {
        let seen = Case { timeout, ..case("write", &[&busy]) }.run().await;
        assert_eq!((seen.timeline(), seen.status(), seen.in_doubt()), (timeline, Some(503), false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_of_any_size_is_an_answer() {
    for asked in ["4294967295", "99999999999999999999999", "Fri, 31 Dec 9999 23:59:59 GMT"] {
        let seen = case("write", &[&[with_header(503, &format!("Retry-After: {asked}"))]]).run().await;
        assert_eq!((seen.timeline(), seen.in_doubt()), ((&[0][..], 0), false), "{asked}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_deadline_covers_the_name_the_connection_the_waits_and_the_body() {
    let slow = |script: &mut Script| (script.resolving_takes, script.dialling_takes) = (100, 200);
    let case = case("read", &[&[Wait(100), status(500)], &[half_a_body(200), Silence]]).with(slow);
    let seen = Case { timeout: 1500, ..case }.run().await;
    assert_eq!((seen.timeline(), seen.code()), ((&[300, 900][..], 1500), Some(Code::Timeout)));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_at_or_after_the_deadline() {
    for (resolving, dialling) in [(1001, 0), (0, 1001), (0, 1000)] {
        let slow = |script: &mut Script| (script.resolving_takes, script.dialling_takes) = (resolving, dialling);
        let seen = Case { timeout: 1000, ..case("write", &[&[status(200)]]).with(slow) }.run().await;
        assert_eq!((seen.timeline(), seen.code()), ((&[][..], 1000), Some(Code::Timeout)), "{resolving} {dialling}");
        assert!(!seen.in_doubt());
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_not_retried_and_an_action_is_still_listened_for() {
    let late = [Wait(1001), status(201)];
    let seen = Case { timeout: 1000, retry: "always", ..case("read", &[&late]) }.run().await;
    assert_eq!((seen.timeline(), seen.code()), ((&[0][..], 1000), Some(Code::Timeout)));

    let seen = Case { timeout: 1000, retry: "always", ..case("write", &[&late]) }.run().await;
    assert_eq!((seen.timeline(), seen.in_doubt()), ((&[0][..], 1000), true));
    let late = seen.late.expect("it is not listened for").outcome;
    assert_eq!((late.status, late.http_status), (Status::Ok, Some(201)));
}

#[tokio::test(start_paused = true)]
async fn an_action_whose_body_is_late_or_lost_was_accepted() {
    for (then, ended_at) in [(Silence, 1000), (Close, 0)] {
        let seen = Case { timeout: 1000, ..case("write", &[&[half_a_body(200), then]]) }.run().await;
        assert_eq!(seen.timeline(), (&[0][..], ended_at));
        assert_eq!((seen.ending.outcome.status, seen.status()), (Status::Ok, Some(200)));
        assert!(seen.ending.outcome.output.contains("details are missing"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusals_body_is_not_worth_the_whole_deadline() {
    let seen = case("write", &[&[half_a_body(400), Silence]]).run().await;
    assert_eq!((seen.timeline(), seen.status()), ((&[0][..], 2000), Some(400)));
}

#[tokio::test(start_paused = true)]
async fn a_refused_connection_is_retried_for_a_write() {
    let seen = case("write", &[&[status(200)]]).with(|script| script.refusals = 2).run().await;
    assert_eq!((seen.timeline(), seen.ending.attempts.len()), ((&[1000][..], 1000), 3));

    let seen = case("write", &[&[status(200)]]).with(|script| script.refusals = 3).run().await;
    assert_eq!((seen.timeline(), seen.code()), ((&[][..], 1000), Some(Code::ConnectFailed)));
    assert!(!seen.in_doubt());
}

#[tokio::test(start_paused = true)]
async fn doubt_outlives_a_later_refusal() {
    let seen = case("idempotent", &[&[Close], &[status(404)]]).run().await;
    assert_eq!((seen.timeline(), seen.status(), seen.in_doubt()), ((&[0, 500][..], 500), Some(404), true));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_before_sending_sends_nothing() {
    for at in [0, 50] {
        let case = case("write", &[&[status(200)]]).with(|script| script.dialling_takes = 100);
        let seen = Case { cancel_at: Some(at), ..case }.run().await;
        assert_eq!((seen.timeline(), seen.code()), ((&[][..], at), Some(Code::Cancelled)));
        assert!(!seen.in_doubt());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_drops_a_read_and_lets_an_action_end() {
    let slow = [Wait(300), status(200)];
    let seen = Case { cancel_at: Some(100), ..case("read", &[&slow]) }.run().await;
    assert_eq!((seen.timeline(), seen.code()), ((&[0][..], 100), Some(Code::Cancelled)));

    let seen = Case { cancel_at: Some(100), ..case("write", &[&slow]) }.run().await;
    assert_eq!((seen.timeline(), seen.status()), ((&[0][..], 300), Some(200)));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_stops_further_attempts_at_once() {
    let seen = Case { cancel_at: Some(100), ..case("write", &[&[status(429)]]) }.run().await;
    assert_eq!((seen.timeline(), seen.code()), ((&[0][..], 100), Some(Code::Cancelled)));

    let seen = Case { cancel_at: Some(100), ..case("write", &[&[Wait(300), status(429)]]) }.run().await;
    assert_eq!((seen.timeline(), seen.status()), ((&[0][..], 300), Some(429)));
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_the_server_closed_costs_no_attempt_and_no_wait() {
    // With no yield, the close is noticed only when the request is handed to the connection.
    for yields in 0..4 {
        let case = case("write", &[&[status(200)]]);
        case.run().await;
        std::mem::take(&mut *case.open.lock()).cancel();
        for _ in 0..yields {
            tokio::task::yield_now().await;
        }
        let seen = case.run().await;
        assert_eq!((seen.timeline(), seen.status()), ((&[0][..], 0), Some(200)), "{yields}");
        assert_eq!((seen.ending.attempts.len(), case.script.lock().dials), (1, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_lost_its_lease_sends_nothing_more() {
    let seen = Case { lease_ends_at: 0, ..case("write", &[&[status(200)]]) }.run().await;
    assert_eq!((seen.timeline(), seen.code(), seen.ending.sent), ((&[][..], 0), Some(Code::Interrupted), false));

    let seen = Case { lease_ends_at: 100, ..case("idempotent", &[&[Close], &[status(200)]]) }.run().await;
    assert_eq!((seen.timeline(), seen.code(), seen.in_doubt()), ((&[0][..], 500), Some(Code::Interrupted), true));
}

#[tokio::test(start_paused = true)]
async fn a_lost_body_leaves_doubt_where_only_the_body_could_tell() {
    let response = json!({"fail_when": [{"path": "error"}]});
    let seen = Case { response, ..case("write", &[&[half_a_body(200), Close]]) }.run().await;
    assert_eq!((seen.in_doubt(), seen.status()), (true, Some(200)));
}

#[tokio::test(start_paused = true)]
async fn a_web_page_after_a_redirect_is_no_answer_unless_only_a_slash_was_added() {
    let page = Write("HTTP/1.1 200 X\r\nContent-Length: 15\r\n\r\n<html>Hi</html>".into());
    for (location, effect, status) in
        [("/login", "write", Status::Unknown), ("/login", "read", Status::Error), ("/t/", "write", Status::Ok)]
    {
        let redirect = with_header(307, &format!("Location: {location}"));
        let seen = case(effect, &[&[redirect], std::slice::from_ref(&page)]).run().await;
        assert_eq!(seen.ending.outcome.status, status, "{location} {effect}");
        assert_eq!(seen.code(), (status != Status::Ok).then_some(Code::Redirected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tools_breaker_opens_for_that_tool_alone_and_not_for_two_callers() {
    let mut case = Case { retry: "never", ..case("read", &[&[status(500)]]) };
    assert_eq!(case.codes(30, 15).await, [Some(Code::HttpError); 30]);
    assert_eq!(case.codes(4, 1).await[2..], [Some(Code::HttpError), Some(Code::CircuitOpen)]);
    case.name = "other";
    assert_eq!(case.codes(1, 1).await, [Some(Code::HttpError)]);

    (case.name, case.script.lock().answers) = ("t", [vec![status(404)]].into());
    sleep(midcall_core::breaker::REST).await;
    assert_eq!(case.codes(20, 1).await, [Some(Code::HttpError); 20]);
}

#[tokio::test(start_paused = true)]
async fn failures_to_connect_open_the_whole_origins_breaker() {
    let refusing: fn(&mut Script) = |script| script.refusals = usize::MAX;
    let silent: fn(&mut Script) = |script| script.dialling_takes = 60_000;
    for (fault, code) in [(refusing, Code::ConnectFailed), (silent, Code::Timeout)] {
        let mut case = Case { retry: "never", timeout: 2000, ..case("read", &[&[status(200)]]).with(fault) };
        assert_eq!(case.codes(10, 1).await, [Some(code); 10]);
        case.name = "other";
        assert_eq!(case.codes(1, 1).await, [Some(Code::CircuitOpen)]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_had_no_fair_chance_counts_for_no_breaker() {
    let never_sent = case("read", &[&[status(200)]]).with(|script| script.dialling_takes = 900);
    let sent_late = case("read", &[&[Silence]]).with(|script| script.dialling_takes = 400);
    for case in [never_sent, sent_late] {
        assert_eq!(Case { timeout: 500, ..case }.codes(20, 1).await, [Some(Code::Timeout); 20]);
    }
    let mut silent = Case { timeout: 500, ..case("read", &[&[Silence]]) };
    assert_eq!(silent.codes(11, 1).await[10], Some(Code::CircuitOpen));
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_finds_no_room_is_refused_to_a_read_and_leaves_an_action_ok() {
    let large = [Write("HTTP/1.1 200 X\r\nContent-Length: 8388608\r\n\r\n[".into()), Silence];
    let outbound = Outbound::new(Budgets::new(0), STORE.0.scope(Id(1)), TaskTracker::new());
    let sharing = |effect, timeout| Case { outbound: outbound.clone(), timeout, ..case(effect, &[&large]) };
    let (first, read, write) = (sharing("read", 5000), sharing("read", 1000), sharing("write", 1000));
    let (_, (read, write)) = tokio::join!(first.run(), async {
        sleep(ms(10)).await;
        tokio::join!(read.run(), write.run())
    });
    assert_eq!((read.code(), read.ended_at), (Some(Code::RateLimited), 1000));
    assert_eq!((write.ending.outcome.status, write.ended_at), (Status::Ok, 1000));
    assert!([read, write].iter().all(|seen| seen.ending.hint.as_ref().unwrap().contains("large answers")));
}

#[tokio::test]
async fn one_tenants_heavy_work_leaves_a_turn_for_another() {
    let budgets = Budgets::new(0);
    let [noisy, quiet] = [1, 2].map(|key| Outbound::new(budgets.clone(), STORE.0.scope(Id(key)), TaskTracker::new()));
    let gate = Arc::new(std::sync::OnceLock::new());
    let blocked = (0..1000).map(|_| gate.clone()).map(|gate| noisy.heavy.run(move || *gate.wait()));
    let (_, in_time) = tokio::join!(biased; futures_util::future::join_all(blocked), async {
        let in_time = tokio::time::timeout(ms(30_000), quiet.heavy.run(|| ())).await;
        gate.set(()).unwrap();
        in_time
    });
    assert!(in_time.is_ok());
}
