//! A `mootlog serve` of a test's own, and ways to talk to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_mootlog");

pub(crate) fn mootlog() -> Command {
    let mut command = Command::new(PROGRAM);
    command.env_remove("MOOTLOG_TOKEN").env_remove("MOOTLOG_CONTROL");
    command
}

/// What a program printed if it succeeded, and otherwise its complaint.
pub(crate) fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub(crate) struct Served {
    pub(crate) child: Child,
    pub(crate) bootstrap: String,
    pub(crate) url: String,
    /// The rest of the ready line.
    pub(crate) listeners: String,
}

impl Served {
    pub(crate) fn start(flags: &[&str], token: &str) -> Self {
        let mut command = mootlog();
        command
            .args(["serve", "--port", "0", "--exit-on-stdin-close"])
            .args(flags)
            .env("MOOTLOG_TOKEN", token);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (bootstrap, url) =
            line.strip_prefix("ready bootstrap=").unwrap().split_once(" control=").unwrap();
        let (url, listeners) = url.split_once(' ').unwrap_or((url, ""));
        Self { bootstrap: bootstrap.into(), url: url.into(), listeners: listeners.into(), child }
    }

    pub(crate) fn ctl(&self, words: &[&str]) -> Result<String, String> {
        output(mootlog().arg("ctl").args(words).env("MOOTLOG_CONTROL", &self.url))
    }

    pub(crate) fn port(&self) -> u16 {
        self.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// The status and body of the reply. The request gets a Host and a length unless `headers` has them.
    pub(crate) fn http(&self, line: &str, headers: &[&str], body: &str) -> (u16, String) {
        let usual = [format!("Host: localhost:{}", self.port()), format!("Content-Length: {}", body.len())];
        let usual = usual.iter().filter(|usual| !headers.iter().any(|header| header[..5] == usual[..5]));
        let head = Vec::from_iter(usual.map(String::as_str).chain(headers.iter().copied())).join("\r\n");
        let mut stream = TcpStream::connect(("127.0.0.1", self.port())).unwrap();
        stream
            .write_all(format!("{line} HTTP/1.1\r\nConnection: close\r\n{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
