//! `mootlog ctl`.

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use mootlog::{ClusterState, Command};
use tokio::net::TcpStream;

use crate::UsageError;
use crate::control::{CommandBody, ErrorBody};

/// Send one command to a running cluster, and return when it has been carried out
#[derive(Debug, clap::Args)]
#[command(after_help = help())]
pub(crate) struct Args {
    /// The cluster's control URL, from its ready line
    #[arg(long, env = "MOOTLOG_CONTROL", value_name = "URL")]
    control: Option<Uri>,
    /// Print the reply as JSON
    #[arg(long)]
    json: bool,
    /// For `elect`: go ahead even if committed records may be lost
    #[arg(long)]
    unclean: bool,
    /// The command and its arguments
    #[arg(required = true, value_name = "COMMAND")]
    words: Vec<String>,
}

fn help() -> String {
    let commands = mootlog_broker::USAGE
        .iter()
        .map(|it| format!("  {} {}\n      {}\n", it.verb, it.arguments, it.summary));
    let nodes = "A NODE is an id, `controller` for the active one, or `leader:TOPIC-P`.";
    format!(
        "Commands:\n{}\n{nodes}\n\nExample:\n  mootlog ctl kill leader:orders-0",
        commands.collect::<String>()
    )
}

pub(crate) fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.words.extend(args.unclean.then(|| "--unclean".into()));
    let command = args.words.join(" ").parse::<Command>().map_err(mootlog::Error::from)?;
    let url = args
        .control
        .ok_or_else(|| UsageError("name the cluster with --control URL or MOOTLOG_CONTROL".into()))?;
    let reply = crate::block_on(post(&url, &command))?;
    match command {
        _ if args.json => crate::print(String::from_utf8_lossy(&reply))?,
        Command::State => crate::print(serde_json::from_slice::<ClusterState>(&reply)?)?,
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn post(url: &Uri, command: &Command) -> anyhow::Result<Bytes> {
    let authority =
        url.authority().filter(|it| it.port().is_some() && url.scheme_str().is_none_or(|it| it == "http"));
    let authority =
        authority.ok_or_else(|| UsageError(format!("{url} is not like http://127.0.0.1:PORT")))?.as_str();
    let stream =
        TcpStream::connect(authority).await.with_context(|| format!("no cluster answers at {url}"))?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let body = Full::new(Bytes::from(serde_json::to_vec(&CommandBody { command: command.to_string() })?));
    let request = Request::post("/command")
        .header(HOST, authority)
        .header(CONTENT_TYPE, "application/json")
        .body(body)?;
    let response = sender.send_request(request).await.with_context(|| format!("{url} did not answer"))?;
    let (status, body) = (response.status(), response.into_body().collect().await?.to_bytes());
    if status.is_success() {
        return Ok(body);
    }
    Err(serde_json::from_slice(&body)
        .map_or_else(|_| anyhow!("{url} answered {status}"), |it: ErrorBody| anyhow!(it.error)))
}
