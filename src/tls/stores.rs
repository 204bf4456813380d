//! Reading keys and certificates as Kafka's settings give them. No error quotes a key or a password.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mootlog_protocol::settings::ListenerView;
use mootlog_protocol::settings::keys::{self, Key};
use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
use rustls::InconsistentKeys;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

const MAX_STORE_BYTES: u64 = 4 << 20;
/// How a JKS and a JCEKS file begin.
const JAVA_MAGICS: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];

/// What a store holds.
#[derive(Default)]
struct Contents {
    key: Option<PrivateKeyDer<'static>>,
    certificates: Vec<CertificateDer<'static>>,
}

/// The settings that describe one store.
struct Store {
    location: &'static Key<Option<String>>,
    format: &'static Key<String>,
    password: &'static Key<Option<String>>,
    /// Those that hold its text in place of a file.
    inline: &'static [&'static Key<Option<String>>],
}

const KEYS: Store = Store {
    location: keys::SSL_KEYSTORE,
    format: keys::SSL_KEYSTORE_TYPE,
    password: keys::SSL_KEYSTORE_PASSWORD,
    inline: &[keys::SSL_KEY, keys::SSL_CHAIN],
};
const TRUST: Store = Store {
    location: keys::SSL_TRUSTSTORE,
    format: keys::SSL_TRUSTSTORE_TYPE,
    password: keys::SSL_TRUSTSTORE_PASSWORD,
    inline: &[keys::SSL_TRUSTED],
};

/// A listener's key with its certificates, if one is set.
pub(super) fn key(view: &ListenerView<'_>) -> Result<Option<CertifiedKey>, String> {
    match KEYS.read(view, true)? {
        Some(Contents { key: Some(key), certificates }) if !certificates.is_empty() => {
            certified(key, certificates).map(Some)
        }
        Some(_) => Err("its key store needs both a private key and that key's certificate".into()),
        None => Ok(None),
    }
}

/// The authorities that a listener trusts.
pub(super) fn trusted(view: &ListenerView<'_>) -> Result<Vec<CertificateDer<'static>>, String> {
    match TRUST.read(view, false)? {
        Some(contents) if contents.certificates.is_empty() => {
            Err("its trust store holds no certificate".into())
        }
        contents => Ok(contents.unwrap_or_default().certificates),
    }
}

pub(super) fn certified(
    key: PrivateKeyDer<'static>,
    chain: Vec<CertificateDer<'static>>,
) -> Result<CertifiedKey, String> {
    let key = rustls::crypto::ring::sign::any_supported_type(&key);
    let key = CertifiedKey::new(
        chain,
        key.map_err(|_| "its key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")?,
    );
    // Any other complaint is about the certificate's form, such as version 1, which is for clients to judge.
    match key.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err("its first certificate is for another key".into())
        }
        _ => Ok(key),
    }
}

impl Store {
    fn read(&self, view: &ListenerView<'_>, wants_key: bool) -> Result<Option<Contents>, String> {
        let key_password = view.get(keys::SSL_KEY_PASSWORD);
        let inline = self.inline.iter().find(|it| view.get(it).is_some());
        let path = match (view.get(self.location), inline) {
            (Some(_), Some(inline)) => {
                return Err(format!("{} and {} are both set", self.location.name(), inline.name()));
            }
            (None, Some(inline)) => {
                let text = String::from_iter(self.inline.iter().filter_map(|it| view.get(it)));
                return pem(&text, key_password.as_deref())
                    .map(Some)
                    .map_err(|flaw| format!("{} {flaw}", inline.name()));
            }
            (Some(path), None) => path,
            (None, None) => return Ok(None),
        };
        let mut bytes = Vec::new();
        let read = std::fs::File::open(&path)
            .and_then(|file| file.take(MAX_STORE_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| format!("cannot read {path:?}: {error}"))?;
        let text = String::from_utf8_lossy(&bytes);
        let contents = match (text.contains("-----BEGIN "), view.get(self.format).as_str()) {
            _ if bytes.len() as u64 > MAX_STORE_BYTES => Err(format!("is over {MAX_STORE_BYTES} bytes")),
            _ if JAVA_MAGICS.iter().any(|magic| bytes.starts_with(magic)) => Err(format!(
                "is in Java's own format; convert it with: keytool -importkeystore -srckeystore {path:?} -destkeystore {:?} -deststoretype PKCS12",
                format!("{}.p12", path.trim_end_matches(".jks"))
            )),
            (true, "pkcs12") | (false, "pem") => Err(format!("is not what {} says", self.format.name())),
            (true, _) => pem(&text, key_password.as_deref()),
            (false, _) => {
                pkcs12(&bytes, &view.get(self.password).unwrap_or_default(), wants_key).ok_or_else(|| {
                    format!("is neither PEM nor a PKCS#12 file that {} opens", self.password.name())
                })
            }
        };
        contents.map(Some).map_err(|flaw| format!("{path:?} {flaw}"))
    }
}

/// A setting's value may have spaces where a file has line ends.
fn pem(text: &str, password: Option<&str>) -> Result<Contents, String> {
    let mut contents = Contents::default();
    for block in text.split("-----BEGIN ").skip(1) {
        let damaged = || String::from("has a PEM block that is damaged");
        let (label, rest) = block.split_once("-----").ok_or_else(damaged)?;
        let (body, _) = rest.split_once(&format!("-----END {label}-----")).ok_or_else(damaged)?;
        if body.contains("Proc-Type") {
            return Err("has a key in OpenSSL's old encryption; convert it with: openssl pkcs8 -topk8".into());
        }
        let der =
            BASE64_STANDARD.decode(String::from_iter(body.split_whitespace())).map_err(|_| damaged())?;
        let key = match label {
            "PRIVATE KEY" => PrivateKeyDer::Pkcs8(der.into()),
            "ENCRYPTED PRIVATE KEY" => PrivateKeyDer::Pkcs8(decrypt(&der, password)?.into()),
            "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(der.into()),
            "EC PRIVATE KEY" => PrivateKeyDer::Sec1(der.into()),
            other => {
                contents.certificates.extend((other == "CERTIFICATE").then(|| der.into()));
                continue;
            }
        };
        if contents.key.replace(key).is_some() {
            return Err("has more than one private key".into());
        }
    }
    Ok(contents)
}

fn decrypt(der: &[u8], password: Option<&str>) -> Result<Vec<u8>, &'static str> {
    let password = password.ok_or("has an encrypted key, and ssl.key.password is not set")?;
    let info = pkcs8::EncryptedPrivateKeyInfoRef::try_from(der);
    let info = info.map_err(
        |_| "has a key whose encryption is not PBES2; convert it with: openssl pkcs8 -topk8 -v2 aes256",
    )?;
    info.decrypt(password)
        .map(|key| key.as_bytes().into())
        .map_err(|_| "has a key that ssl.key.password does not open")
}

fn pkcs12(bytes: &[u8], password: &str, wants_key: bool) -> Option<Contents> {
    let policy = if wants_key { Pkcs12ImportPolicy::Strict } else { Pkcs12ImportPolicy::Raw };
    let store = KeyStore::from_pkcs12(bytes, password, policy).ok()?;
    let der = |certificate: &p12_keystore::Certificate| CertificateDer::from(certificate.as_der().to_vec());
    if let Some((_, chain)) = store.private_key_chain().filter(|_| wants_key) {
        let key = PrivateKeyDer::Pkcs8(chain.key().as_der().to_vec().into());
        return Some(Contents { key: Some(key), certificates: chain.certs().iter().map(der).collect() });
    }
    let certificates = store.entries().filter_map(|(_, entry)| match entry {
        KeyStoreEntry::Certificate(certificate) => Some(der(certificate)),
        _ => None,
    });
    Some(Contents { key: None, certificates: certificates.collect() })
}
