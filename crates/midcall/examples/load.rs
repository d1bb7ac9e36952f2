//! Reads a second through the library, from 32 tasks on one thread. `bench/throughput.py` runs it.
//!
//! Usage: load ENDPOINT_URL DATABASE SECONDS

use std::time::{Duration, Instant};

use midcall_engine::{EgressOptions, Engine, Invocation, NewCall, Options, Status, load_tools};
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, database, seconds] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: load ENDPOINT_URL DATABASE SECONDS".into());
    };
    let parameters = json!({"properties": {"date": {"type": "string"}, "service": {"type": "string"}}});
    let tool = json!({"name": "search", "url": url, "secret": "a-benchmark-secret", "effect": "read", "parameters": parameters});
    let tools = load_tools(&tool.to_string())?;
    let database = database.parse()?;
    let egress = EgressOptions { allow: vec!["127.0.0.1".parse()?], ..EgressOptions::default() };
    let engine = Engine::start(Options { tools, database, egress, ..Options::default() }).await?;
    let call = engine.default_tenant().start_call(NewCall::default()).await?.call;
    let until = Instant::now() + Duration::from_secs(seconds.parse()?);
    let caller = |call: midcall_engine::Call| async move {
        let mut done = 0u64;
        while Instant::now() < until {
            let arguments = json!({"date": "2030-03-14", "service": format!("cleaning {done}")});
            let result = call.invoke(Invocation::new("search", arguments)).await;
            assert!(result.is_ok_and(|result| result.status == Status::Ok));
            done += 1;
        }
        done
    };
    let callers: tokio::task::JoinSet<_> = (0..32).map(|_| caller(call.clone())).collect();
    println!("{}", callers.join_all().await.iter().sum::<u64>());
    Ok(engine.stop(Duration::ZERO).await?)
}
