//! TLS, which ends here: the world sees only plain bytes and the subject of a client's certificate.

mod authority;
mod listed;
mod session;
mod stores;
mod subject;

use std::sync::Arc;

use mootlog_protocol::settings::{Listener, ListenerView, keys};
use mootlog_world::{BadCertificate, WorldConfig};
use parking_lot::Mutex;
use rustls::crypto::{CryptoProvider, ring};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig, version};

use authority::Authority;
use listed::Listed;
pub(crate) use session::{Acceptor, Session};

use crate::Error;

/// What each of a cluster's listeners needs for its handshakes.
#[derive(Debug, Default)]
pub(crate) struct Tls {
    acceptors: Vec<Option<Acceptor>>,
    own: Option<Arc<Own>>,
}

/// The certificates that the cluster makes for itself.
#[derive(Debug)]
struct Own {
    authority: Authority,
    hosts: Vec<String>,
    shown: Arc<Shown>,
}

/// The certificate that a listener shows at present.
#[derive(Debug)]
struct Shown(Mutex<Arc<CertifiedKey>>);

impl ResolvesServerCert for Shown {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.lock().clone())
    }
}

impl Tls {
    /// Reads each listener's key and trust store. With `has_own_authority`, it makes those that are not set.
    pub(crate) fn new(config: &WorldConfig) -> Result<Self, Error> {
        let own = config.has_own_authority.then(|| Own::new(config)).transpose().map_err(Error::invalid)?;
        let mut acceptors = Vec::new();
        for listener in config.settings.listeners().map_err(Error::invalid)? {
            let make = || acceptor(&listener, &config.settings.of_listener(&listener.name), own.as_ref());
            let failed =
                |reason| Error::invalid(format!("listener {} cannot use TLS: {reason}", listener.name));
            acceptors.push(listener.protocol.tls.then(make).transpose().map_err(failed)?);
        }
        Ok(Self { acceptors, own: own.map(Arc::new) })
    }

    /// That of the listener at this place, if it speaks TLS.
    pub(crate) fn acceptor(&self, listener: usize) -> Option<Acceptor> {
        self.acceptors.get(listener).cloned().flatten()
    }

    /// As PEM: the cluster's own authority, and a key with a certificate for `CN=client`.
    pub(crate) fn client_files(&self) -> Result<Option<(String, String)>, Error> {
        let files =
            |own: &Arc<Own>| Ok((own.authority.pem(), own.authority.client_pem().map_err(Error::invalid)?));
        self.own.as_ref().map(files).transpose()
    }

    /// Has the listeners without a key of their own show new connections a bad certificate, or a good one.
    pub(crate) fn show(&self, flaw: Option<BadCertificate>) {
        let Some(own) = &self.own else { return };
        match own.authority.broker_key(&own.hosts, flaw) {
            Ok(key) => *own.shown.0.lock() = Arc::new(key),
            Err(error) => tracing::error!("the brokers keep their certificate: {error}"),
        }
    }
}

impl Own {
    fn new(config: &WorldConfig) -> Result<Self, String> {
        let advertised = config.endpoints.iter().map(|it| it.host.as_str());
        let hosts =
            std::collections::BTreeSet::from_iter(advertised.chain(["localhost", "127.0.0.1", "::1"]));
        let (hosts, authority) = (Vec::from_iter(hosts.into_iter().map(String::from)), Authority::new()?);
        let shown = Arc::new(Shown(Mutex::new(Arc::new(authority.broker_key(&hosts, None)?))));
        Ok(Self { authority, hosts, shown })
    }
}

fn acceptor(listener: &Listener, view: &ListenerView<'_>, own: Option<&Own>) -> Result<Acceptor, String> {
    let shown = match (stores::key(view)?, own) {
        (Some(key), _) => Arc::new(Shown(Mutex::new(Arc::new(key)))),
        (None, Some(own)) => own.shown.clone(),
        (None, None) => {
            return Err("it has no key; set ssl.keystore.location, or give --tls to have one made".into());
        }
    };
    let enabled = view.get(keys::SSL_PROTOCOLS);
    let versions = [("TLSv1.2", &version::TLS12), ("TLSv1.3", &version::TLS13)].into_iter();
    let versions =
        Vec::from_iter(versions.filter(|(name, _)| enabled.iter().any(|it| it == name)).map(|(_, it)| it));
    let provider = provider(&view.get(keys::SSL_CIPHER_SUITES));
    let verifier = verifier(listener, view, own, provider.clone())?;
    let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(&versions);
    let builder =
        builder.map_err(|_| "ssl.enabled.protocols and ssl.cipher.suites leave nothing of TLS 1.2 or 1.3")?;
    let mut config = builder.with_client_cert_verifier(verifier).with_cert_resolver(shown);
    // A resumed session would not see that the certificate has changed.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(Acceptor(Arc::new(config)))
}

/// The provider with only these cipher suites, if any are named.
fn provider(suites: &[String]) -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds with any C compiler")]
    let mut provider = ring::default_provider();
    let name = |suite: &rustls::SupportedCipherSuite| {
        suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
    };
    provider.cipher_suites.retain(|suite| suites.is_empty() || suites.contains(&name(suite)));
    for missing in suites.iter().filter(|wanted| provider.cipher_suites.iter().all(|it| name(it) != **wanted))
    {
        tracing::warn!("mootlog does not have the cipher suite {missing:?}");
    }
    Arc::new(provider)
}

fn verifier(
    listener: &Listener,
    view: &ListenerView<'_>,
    own: Option<&Own>,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, String> {
    let (trusted, demand) = (stores::trusted(view)?, view.client_auth(listener.protocol));
    if demand == "none" {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let mut roots = RootCertStore::empty();
    for certificate in trusted.iter().cloned().chain(own.map(|it| it.authority.certificate())) {
        roots.add(certificate).map_err(|error| format!("a trusted certificate cannot be read: {error}"))?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider);
    let builder = if demand == "requested" { builder.allow_unauthenticated() } else { builder };
    let others = builder
        .build()
        .map_err(|_| "it asks for certificates and trusts none; set ssl.truststore.location")?;
    Ok(Arc::new(Listed { certificates: trusted, others }))
}
