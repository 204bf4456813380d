//! The control endpoint: commands in, JSON out.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HOST, ORIGIN};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use mootlog::{Cluster, Command, ErrorKind};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use crate::page::Page;

const MAX_BODY_BYTES: usize = 1 << 20;

/// The body of `POST /command`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CommandBody {
    pub(crate) command: String,
}

/// The body of every reply that is not a success.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ErrorBody {
    pub(crate) error: String,
}

type Refusal = (StatusCode, String);

#[derive(Debug)]
pub(crate) struct Endpoint {
    socket: TcpListener,
    authority: Arc<str>,
}

impl Endpoint {
    pub(crate) async fn bind() -> std::io::Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        Ok(Self { authority: socket.local_addr()?.to_string().into(), socket })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.authority)
    }

    pub(crate) async fn serve(self, cluster: Arc<Cluster>) -> Infallible {
        loop {
            let Ok((stream, _)) = self.socket.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (cluster, authority) = (cluster.clone(), self.authority.clone());
            tokio::spawn(async move {
                let service = service_fn(async |request| {
                    Ok::<_, Infallible>(respond(&cluster, &authority, request).await)
                });
                _ = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            });
        }
    }
}

async fn respond(cluster: &Cluster, authority: &str, request: Request<Incoming>) -> Response<Full<Bytes>> {
    let is_page = request.uri().path() == "/";
    let (status, body) = match route(cluster, authority, request).await {
        Ok(body) => (StatusCode::OK, body),
        Err((status, error)) => (status, json(&ErrorBody { error })),
    };
    let kind = if is_page && status.is_success() { "text/html; charset=utf-8" } else { "application/json" };
    let response = Response::builder().status(status).header(CONTENT_TYPE, kind);
    response.body(Full::new(body.into())).expect("the status and the header are valid")
}

async fn route(cluster: &Cluster, authority: &str, request: Request<Incoming>) -> Result<Vec<u8>, Refusal> {
    // A web page must not be able to drive the cluster, even through a name that resolves to this host.
    let headers = request.headers();
    if headers.contains_key(ORIGIN) || headers.get(HOST).is_none_or(|host| host != authority) {
        return Err((StatusCode::FORBIDDEN, format!("only direct requests to {authority} are answered")));
    }
    let command = match (request.method(), request.uri().path()) {
        (&Method::GET, "/") => return Ok(Page::of_cluster(cluster).map_err(refusal)?.live().render().into()),
        (&Method::GET, "/state") => Command::State,
        (&Method::POST, "/command") => read_command(request).await?,
        _ => {
            return Err((
                StatusCode::NOT_FOUND,
                "there are POST /command, GET /state and the page at /".into(),
            ));
        }
    };
    cluster.command_async(command).await.map(|reply| json(&reply)).map_err(refusal)
}

async fn read_command(request: Request<Incoming>) -> Result<Command, Refusal> {
    let body = Limited::new(request.into_body(), MAX_BODY_BYTES).collect().await;
    let body = body
        .map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, format!("a body has at most {MAX_BODY_BYTES} bytes")))?;
    let body: CommandBody = serde_json::from_slice(&body.to_bytes()).map_err(|error| {
        (StatusCode::BAD_REQUEST, format!("send JSON like {{\"command\": \"kill 1\"}}: {error}"))
    })?;
    body.command.parse::<Command>().map_err(|error| refusal(error.into()))
}

fn refusal(error: mootlog::Error) -> Refusal {
    let status = match error.kind() {
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Refused => StatusCode::CONFLICT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.to_string())
}

fn json(value: &impl Serialize) -> Vec<u8> {
    let mut text = serde_json::to_vec(value).expect("replies are plain data");
    text.push(b'\n');
    text
}
