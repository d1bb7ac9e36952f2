use midcall_engine::{EgressOptions, Engine, Invocation, NewCall, Options, load_tools};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Stands in for a business's server.
    let server = TcpListener::bind("127.0.0.1:0").await?;
    let address = server.local_addr()?;
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = server.accept().await {
            let _ = socket.read(&mut [0; 4096]).await;
            let _ = socket.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"open\":\"9 to 5\"}").await;
        }
    });

    let tools = load_tools(&format!("{{name: opening_hours, method: GET, url: 'http://{address}/hours'}}"))?;
    let egress = EgressOptions { allow: vec!["127.0.0.1".parse()?], ..EgressOptions::default() };
    let engine = Engine::start(Options { tools, egress, ..Options::default() }).await?;

    let call = engine.default_tenant().start_call(NewCall::default()).await?.call;
    let result = call.invoke(Invocation::new("opening_hours", serde_json::json!({}))).await?;
    assert_eq!(result.output, r#"{"open":"9 to 5"}"#);
    println!("the model is told {}", result.output);

    call.end().await?;
    Ok(engine.stop(std::time::Duration::from_secs(5)).await?)
}
