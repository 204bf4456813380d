//! `mootlog ctl`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::http::request::Builder;
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use mootlog::{Command, CommandError, Condition, Wait};
use mootlog_world::line::{Syntax, quote};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use crate::UsageError;
use mootlog::control::{CommandBody, ErrorBody, token};

/// How often `ready` tries again to reach the endpoint.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// How long after a wait's deadline its answer may still come.
const GRACE: Duration = Duration::from_secs(5);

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
    /// For `acls`: list those that the clients' requests have needed, as kafka-acls commands
    #[arg(long)]
    needed: bool,
    /// For `remove-broker`: go ahead even if partitions are left with fewer replicas
    #[arg(long)]
    shrink: bool,
    /// The command and its arguments
    #[arg(required = true, allow_negative_numbers = true, value_name = "COMMAND")]
    words: Vec<String>,
}

fn help() -> String {
    let commands = Command::usage().map(|it| format!("  {it}\n      {}\n", it.summary));
    format!(
        "Commands:\n{}  ready [within=TIME]\n      Wait until the endpoint answers and the brokers serve\n\n\
         A NODE is an id, `controller` for the active one, `leader:TOPIC-P` or `coordinator:GROUP`.\n\
         A CONDITION is one of:\n  {}\n\n\
         If the cluster has a MOOTLOG_TOKEN, set the same here.\n\n\
         Example:\n  mootlog ctl kill leader:orders-0",
        commands.collect::<String>(),
        Vec::from_iter(Condition::usage().map(|it| it.to_string())).join("\n  "),
    )
}

impl Args {
    /// Each argument stays one word, except that a lone one may be a whole line.
    fn command(&self) -> Result<Command, mootlog::Error> {
        let mut line = match &self.words[..] {
            [line] => line.clone(),
            words => words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "),
        };
        if line.split_whitespace().next() == Some("ready") {
            line.insert_str(0, "wait ");
        }
        let command = match line.parse()? {
            Command::RemoveBroker { broker, shrink } => {
                Command::RemoveBroker { broker, shrink: shrink || self.shrink }
            }
            _ if self.shrink => {
                return Err(CommandError::Malformed("--shrink is only for remove-broker".into()).into());
            }
            command => command,
        };
        match command {
            Command::Acls(needed) if !self.unclean => Ok(Command::Acls(needed || self.needed)),
            _ if self.needed => Err(CommandError::Malformed("--needed is only for acls".into()).into()),
            Command::Elect { partition, broker, unclean } => {
                Ok(Command::Elect { partition, broker, unclean: unclean || self.unclean })
            }
            _ if self.unclean => Err(CommandError::Malformed("--unclean is only for elect".into()).into()),
            command => Ok(command),
        }
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = || Client::new(args.control.as_ref(), args.json);
    let reply = match args.command()? {
        Command::Wait(wait) => crate::block_on(client()?.wait(wait))?,
        command => crate::block_on(client()?.command(&command))?,
    };
    crate::print(String::from_utf8_lossy(&reply))?;
    Ok(ExitCode::SUCCESS)
}

struct Client {
    authority: String,
    token: Option<String>,
    json: bool,
}

impl Client {
    fn new(url: Option<&Uri>, json: bool) -> anyhow::Result<Self> {
        let url =
            url.ok_or_else(|| UsageError("name the cluster with --control URL or MOOTLOG_CONTROL".into()))?;
        let authority = url
            .authority()
            .filter(|it| it.port().is_some() && url.scheme_str().is_none_or(|it| it == "http"));
        let authority =
            authority.ok_or_else(|| UsageError(format!("{url} is not like http://127.0.0.1:PORT")))?;
        Ok(Self { authority: authority.to_string(), token: token()?, json })
    }

    async fn wait(&self, wait: Wait) -> anyhow::Result<Bytes> {
        let (began, within) = (Instant::now(), wait.within);
        let attempts = async {
            loop {
                // Whole milliseconds read better in the cluster's answer.
                let left = within.saturating_sub(Duration::from_millis(began.elapsed().as_millis() as u64));
                match self.command(&Command::Wait(wait.clone().within(left))).await {
                    // A port that a container maps is open before the endpoint is, and then hangs up.
                    Err(error)
                        if wait.condition == Condition::Ready
                            && !left.is_zero()
                            && (error.is::<std::io::Error>() || error.is::<hyper::Error>()) =>
                    {
                        sleep(RETRY_INTERVAL).await;
                    }
                    outcome => return outcome,
                }
            }
        };
        let outcome = timeout(within.saturating_add(GRACE), attempts).await;
        outcome.map_err(|_| anyhow!("http://{} did not answer in time", self.authority))?
    }

    async fn command(&self, command: &Command) -> anyhow::Result<Bytes> {
        let body = serde_json::to_vec(&CommandBody { command: command.to_string() })?;
        self.send(Request::post("/command").header(CONTENT_TYPE, "application/json"), body).await
    }

    /// Returns the body of a success: JSON or text, as the user asked.
    async fn send(&self, request: Builder, body: Vec<u8>) -> anyhow::Result<Bytes> {
        let url = format!("http://{}", self.authority);
        let stream = TcpStream::connect(&self.authority)
            .await
            .with_context(|| format!("no cluster answers at {url}"))?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let accept = if self.json { "application/json" } else { "text/plain" };
        let request = request.header(HOST, &self.authority).header(ACCEPT, accept);
        let request =
            self.token.iter().fold(request, |it, token| it.header(AUTHORIZATION, format!("Bearer {token}")));
        let response = sender.send_request(request.body(Full::new(Bytes::from(body)))?).await;
        let response = response.with_context(|| format!("{url} did not answer"))?;
        let (status, body) = (response.status(), response.into_body().collect().await?.to_bytes());
        if status.is_success() {
            return Ok(body);
        }
        Err(serde_json::from_slice(&body)
            .map_or_else(|_| anyhow!("{url} answered {status}"), |it: ErrorBody| anyhow!(it.error)))
    }
}
