//! TLS under the cluster's own authority, as a client meets it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use mootlog::{BadCertificate, Cluster};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

/// Metadata v1 for the topic `t`.
const METADATA: &[u8] = b"\0\0\0\x11\0\x03\0\x01\0\0\0\x01\0\0\0\0\0\x01\0\x01t";

/// Asks for the topic with the cluster's own client settings.
fn ask(cluster: &Cluster) -> std::io::Result<()> {
    let settings = cluster.client_config();
    let certificate = CertificateDer::from_pem_file(&settings["ssl.certificate.location"]).unwrap();
    ask_as(cluster, certificate, PrivateKeyDer::from_pem_file(&settings["ssl.key.location"]).unwrap())
}

#[allow(deprecated, reason = "the build has only one provider to choose")]
fn ask_as(
    cluster: &Cluster,
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
) -> std::io::Result<()> {
    let mut trusted = RootCertStore::empty();
    trusted.add(CertificateDer::from_pem_file(&cluster.client_config()["ssl.ca.location"]).unwrap()).unwrap();
    let config =
        ClientConfig::builder().with_root_certificates(trusted).with_client_auth_cert(vec![certificate], key);
    let client = ClientConnection::new(Arc::new(config.unwrap()), "localhost".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(client, TcpStream::connect(cluster.bootstrap())?);
    stream.write_all(METADATA)?;
    stream.read_exact(&mut [0; 8])
}

fn start() -> Cluster {
    Cluster::builder()
        .brokers(1)
        .topic("t", 1, 1)
        .tls()
        .config("ssl.client.auth", "required")
        .start()
        .unwrap()
}

#[test]
fn a_bad_certificate_is_refused_until_access_is_restored() {
    let cluster = start();
    let flaws = [
        (BadCertificate::Expired, "expired"),
        (BadCertificate::WrongName, "not valid for name"),
        (BadCertificate::Untrusted, "UnknownIssuer"),
    ];
    for (flaw, complaint) in flaws {
        cluster.serve_certificate(flaw).unwrap();
        let error = ask(&cluster).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
        cluster.restore_access().unwrap();
        ask(&cluster).unwrap();
    }
}

#[test]
fn a_certificate_names_its_client_and_its_folder_goes_with_the_cluster() {
    let cluster = start();
    ask(&cluster).unwrap();
    assert_eq!(cluster.needed_acls().unwrap().acls[0].principal, "User:CN=client");
    let folder = cluster.security_dir().unwrap().to_owned();
    drop(cluster);
    assert!(!folder.exists());
}

#[test]
fn a_self_signed_certificate_is_taken_only_if_it_is_in_the_trust_store() {
    let [listed, other] = [(); 2].map(|()| {
        let (mut params, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        (params.self_signed(&key).unwrap(), key)
    });
    let cluster = Cluster::builder().brokers(1).tls().config("ssl.client.auth", "required");
    let cluster = cluster.config("ssl.truststore.certificates", listed.0.pem()).start().unwrap();
    for ((certificate, key), is_taken) in [(listed, true), (other, false)] {
        let asked = ask_as(&cluster, certificate.der().clone(), key.serialize_der().try_into().unwrap());
        assert_eq!(asked.is_ok(), is_taken, "{asked:?}");
    }
}
