//! What each path does.

use crate::{Cluster, Command};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::ACCEPT;
use hyper::{Method, Request, StatusCode, Uri};
use mootlog_world::line::quote;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::READ_TIMEOUT;
use super::reply::{Refusal, Reply};
use crate::page::Page;

const MAX_BODY_BYTES: usize = 1 << 20;
const ROUTES: &str = "there are POST /command, DELETE /report and GET /, /state, /partitions/TOPIC-P, /records/TOPIC, /groups, \
    /groups/GROUP, /requests, /rules, /report and /ready";

/// The body of `POST /command`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandBody {
    /// One command, as `ctl` takes it.
    pub command: String,
}

/// The other form of that body, in which no word needs quotes.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct WordsBody {
    command: Vec<String>,
}

pub(super) async fn route(cluster: &Cluster, request: Request<Incoming>) -> Result<Reply, Refusal> {
    let wants_text = request.headers().get(ACCEPT).is_some_and(|accept| accept == "text/plain");
    let (head, body) = request.into_parts();
    let path: Vec<_> = head.uri.path().split('/').filter(|part| !part.is_empty()).map(decode).collect();
    // hyper leaves the body out of its reply to a HEAD.
    let method = if head.method == Method::HEAD { Method::GET } else { head.method };
    let line = match (method, &Vec::from_iter(path.iter().map(String::as_str))[..]) {
        (Method::GET, []) => return Ok(Reply::html(Page::live(cluster)?.render())),
        // The page asks for this to keep itself up to date. It is no stable format.
        (Method::GET, ["page.json"]) => return Ok(Reply::json(&Page::live(cluster)?)),
        (Method::POST, ["command"]) => read_command(body).await?,
        (Method::DELETE, ["report"]) => line(&["reset-report"], &head.uri),
        (Method::GET, [verb @ ("state" | "report" | "groups" | "requests" | "rules")]) => {
            line(&[verb], &head.uri)
        }
        (Method::GET, ["partitions", partition]) => line(&["partition", partition], &head.uri),
        (Method::GET, ["records", topic]) => line(&["records", topic], &head.uri),
        (Method::GET, ["groups", group]) => line(&["group", group], &head.uri),
        (Method::GET, ["ready"]) => line(&["wait", "ready"], &head.uri),
        _ => return Err(Refusal(StatusCode::NOT_FOUND, ROUTES.into())),
    };
    let reply = cluster.command_async(line.parse::<Command>().map_err(crate::Error::from)?).await?;
    Ok(if wants_text { Reply::text(&reply) } else { Reply::json(&reply) })
}

/// The command that a GET stands for: these words, and its query as options.
fn line(words: &[&str], uri: &Uri) -> String {
    let options =
        parameters(uri).filter(|(key, _)| key != "token").map(|(key, value)| format!("{key}={value}"));
    let words = words.iter().map(ToString::to_string).chain(options);
    words.map(|word| quote(&word).into_owned()).collect::<Vec<_>>().join(" ")
}

pub(super) fn parameters(uri: &Uri) -> impl Iterator<Item = (String, String)> {
    let pairs = uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
    pairs
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(key, value)| (decode(key), decode(value)))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

async fn read_command(body: Incoming) -> Result<String, Refusal> {
    let too_large =
        || Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("a body has at most {MAX_BODY_BYTES} bytes"));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let body = match tokio::time::timeout(READ_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(error)) => {
            return Err(Refusal(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")));
        }
        Err(_) => return Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time".into())),
    };
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    if let Ok(WordsBody { command }) = serde_json::from_slice(body) {
        return Ok(Vec::from_iter(command.iter().map(|word| quote(word))).join(" "));
    }
    serde_json::from_slice(body).map(|body: CommandBody| body.command).map_err(|error| {
        Refusal(StatusCode::BAD_REQUEST, format!("send JSON like {{\"command\": \"kill 1\"}}: {error}"))
    })
}
