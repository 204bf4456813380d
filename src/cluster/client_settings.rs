//! The settings with which a client reaches a cluster that has users or TLS, and the folder that holds them.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mootlog_protocol::settings::{Mechanism, Settings};
use mootlog_world::Password;

use super::Cluster;
use super::security::Security;
use crate::Error;
use crate::tls::Tls;

const AUTHORITY: &str = "ca.pem";
const CLIENT_KEY: &str = "client.pem";

type Properties = BTreeMap<&'static str, String>;

/// What a client of the first listener must know.
#[derive(Debug)]
pub(super) struct ClientSettings {
    protocol: String,
    /// The first that takes a password.
    mechanism: Option<Mechanism>,
    users: Vec<(String, Password)>,
    /// Whether the cluster's own authority is the one to trust, and whether a client must show a certificate of it.
    own_tls: Option<bool>,
    dir: PathBuf,
    _temporary: Option<tempfile::TempDir>,
}

impl ClientSettings {
    /// Writes the folder.
    pub(super) fn create(
        security: &Security,
        settings: &Settings,
        tls: &Tls,
        bootstrap: &str,
    ) -> Result<Self, Error> {
        let unwritable =
            |error: io::Error| Error::invalid(format!("cannot write the clients' settings: {error}"));
        let (dir, temporary) = folder(security.dir.as_deref()).map_err(unwritable)?;
        let listener = settings.listeners().map_err(Error::invalid)?.swap_remove(0);
        let offers = settings.sasl(&listener).map_err(Error::invalid)?.into_iter().flat_map(|it| it.offers);
        let asks_for_certificate =
            settings.of_listener(&listener.name).client_auth(listener.protocol) != "none";
        let this = Self {
            protocol: listener.protocol.to_string(),
            mechanism: offers.map(|it| it.mechanism).find(|it| *it != Mechanism::OAuthBearer),
            users: security.users.clone(),
            own_tls: (security.tls && listener.protocol.tls).then_some(asks_for_certificate),
            dir,
            _temporary: temporary,
        };
        let mut files = Vec::new();
        if let Some((authority, client)) = tls.client_files()? {
            files.extend([(AUTHORITY.to_owned(), authority), (CLIENT_KEY.to_owned(), client)]);
        }
        let is_file_name = |name: &str| {
            name.len() <= 100 && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c))
        };
        let named = this
            .users
            .iter()
            .filter(|(name, _)| is_file_name(name))
            .map(|user| (format!("{}.", user.0), Some(user)));
        for (infix, user) in [(String::new(), this.users.first())].into_iter().chain(named) {
            let librdkafka = this.librdkafka(bootstrap, user);
            files.extend([
                (format!("java.{infix}properties"), lines(&this.java(bootstrap, user), java_escaped)),
                (format!("librdkafka.{infix}properties"), lines(&librdkafka, |value| value.into())),
                (format!("librdkafka.{infix}json"), format!("{:#}\n", serde_json::json!(librdkafka))),
            ]);
        }
        files
            .iter()
            .try_for_each(|(name, text)| write(&this.dir.join(name), text, name != AUTHORITY))
            .map_err(unwritable)?;
        Ok(this)
    }

    fn path(&self, name: &str) -> String {
        self.dir.join(name).to_string_lossy().into()
    }

    fn common(&self, bootstrap: &str) -> Properties {
        [("bootstrap.servers", bootstrap.into()), ("security.protocol", self.protocol.clone())].into()
    }

    fn librdkafka(&self, bootstrap: &str, user: Option<&(String, Password)>) -> Properties {
        let mut all = self.common(bootstrap);
        if let Some((mechanism, (name, password))) = self.mechanism.zip(user) {
            all.extend([("sasl.username", name.clone()), ("sasl.password", password.reveal().into())]);
            all.insert("sasl.mechanism", mechanism.to_string());
        }
        all.extend(self.own_tls.map(|_| ("ssl.ca.location", self.path(AUTHORITY))));
        if self.own_tls == Some(true) {
            all.extend(
                ["ssl.certificate.location", "ssl.key.location"].map(|key| (key, self.path(CLIENT_KEY))),
            );
        }
        all
    }

    fn java(&self, bootstrap: &str, user: Option<&(String, Password)>) -> Properties {
        let mut all = self.common(bootstrap);
        if let Some((mechanism, (name, password))) = self.mechanism.zip(user) {
            let module = if mechanism == Mechanism::Plain {
                "plain.PlainLoginModule"
            } else {
                "scram.ScramLoginModule"
            };
            let [name, password] =
                [name, password.reveal()].map(|it| it.replace('\\', "\\\\").replace('"', "\\\""));
            let jaas = format!(
                "org.apache.kafka.common.security.{module} required username=\"{name}\" password=\"{password}\";"
            );
            all.extend([("sasl.mechanism", mechanism.to_string()), ("sasl.jaas.config", jaas)]);
        }
        if self.own_tls.is_some() {
            all.extend([
                ("ssl.truststore.type", "PEM".into()),
                ("ssl.truststore.location", self.path(AUTHORITY)),
            ]);
        }
        if self.own_tls == Some(true) {
            all.extend([
                ("ssl.keystore.type", "PEM".into()),
                ("ssl.keystore.location", self.path(CLIENT_KEY)),
            ]);
        }
        all
    }
}

fn folder(wanted: Option<&Path>) -> io::Result<(PathBuf, Option<tempfile::TempDir>)> {
    let Some(dir) = wanted else {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        return builder.prefix("mootlog-security-").tempdir().map(|it| (it.path().into(), Some(it)));
    };
    std::fs::create_dir_all(dir)?;
    Ok((std::path::absolute(dir)?, None))
}

fn write(path: &Path, text: &str, is_secret: bool) -> io::Result<()> {
    // A file that is there already would keep its permissions.
    _ = std::fs::remove_file(path);
    let mut options = OpenOptions::new();
    if is_secret {
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    options.write(true).create_new(true).open(path)?.write_all(text.as_bytes())
}

fn lines(properties: &Properties, escaped: fn(&str) -> String) -> String {
    properties.iter().map(|(key, value)| format!("{key}={}\n", escaped(value))).collect()
}

/// Java reads such a file as Latin-1.
fn java_escaped(value: &str) -> String {
    String::from_iter(value.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(b'\\') => r"\\".into(),
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    }))
}

impl Cluster {
    /// What librdkafka, and so the `rdkafka` crate, needs to reach this cluster as its first user.
    pub fn client_config(&self) -> BTreeMap<&'static str, String> {
        match &self.clients {
            Some(clients) => clients.librdkafka(&self.bootstrap, clients.users.first()),
            None => [("bootstrap.servers", self.bootstrap.clone())].into(),
        }
    }

    /// The folder with `java.properties`, `librdkafka.properties` and `ca.pem`, if it has users or TLS.
    pub fn security_dir(&self) -> Option<&Path> {
        self.clients.as_ref().map(|it| it.dir.as_path())
    }

    /// The same as environment variables, for the program of a run.
    #[cfg(feature = "cli")]
    pub(crate) fn security_variables(&self) -> Vec<(String, String)> {
        let Some(clients) = &self.clients else { return Vec::new() };
        let settings = self
            .client_config()
            .into_iter()
            .map(|(key, value)| (format!("KAFKA_{}", key.to_uppercase().replace('.', "_")), value));
        let files = [
            ("MOOTLOG_SECURITY_DIR", clients.dir.to_string_lossy().into()),
            ("MOOTLOG_JAVA_CONFIG", clients.path("java.properties")),
            ("MOOTLOG_LIBRDKAFKA_CONFIG", clients.path("librdkafka.properties")),
        ];
        settings.chain(files.map(|(name, path)| (name.into(), path))).collect()
    }
}
