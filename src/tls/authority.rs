//! A certificate authority that lives as long as its cluster. Its key never leaves memory.

use std::fmt;

use mootlog_world::BadCertificate;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, date_time_ymd,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Authority")
    }
}

fn cannot(error: rcgen::Error) -> String {
    format!("cannot make a certificate: {error}")
}

fn named(name: &str, hosts: &[String]) -> Result<CertificateParams, String> {
    let mut params = CertificateParams::new(hosts).map_err(cannot)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

impl Authority {
    pub(super) fn new() -> Result<Self, String> {
        Self::named("mootlog test authority")
    }

    fn named(name: &str) -> Result<Self, String> {
        let mut params = named(name, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        KeyPair::generate()
            .and_then(|key| CertifiedIssuer::self_signed(params, key))
            .map(Self)
            .map_err(cannot)
    }

    pub(super) fn pem(&self) -> String {
        self.0.pem()
    }

    pub(super) fn certificate(&self) -> CertificateDer<'static> {
        self.0.der().clone()
    }

    /// A key and its certificate, in one text.
    pub(super) fn client_pem(&self) -> Result<String, String> {
        let (key, certificate) = self.issue(named("client", &[])?, ExtendedKeyUsagePurpose::ClientAuth)?;
        Ok(key.serialize_pem() + &certificate.pem())
    }

    pub(super) fn broker_key(
        &self,
        hosts: &[String],
        flaw: Option<BadCertificate>,
    ) -> Result<CertifiedKey, String> {
        let mut params = named("mootlog broker", hosts)?;
        match flaw {
            None => {}
            Some(BadCertificate::Expired) => params.not_after = date_time_ymd(2001, 1, 1),
            Some(BadCertificate::WrongName) => {
                params = named("mootlog broker", &["wrong-name.invalid".into()])?
            }
            Some(BadCertificate::Untrusted) => {
                return Self::named("mootlog untrusted authority")?.broker_key(hosts, None);
            }
        }
        let (key, certificate) = self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)?;
        super::stores::certified(
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            vec![certificate.der().clone()],
        )
    }

    /// It has the extensions that OpenSSL's strict mode, and so Python, asks for.
    fn issue(
        &self,
        mut params: CertificateParams,
        usage: ExtendedKeyUsagePurpose,
    ) -> Result<(KeyPair, Certificate), String> {
        (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
        (params.key_usages, params.extended_key_usages) =
            (vec![KeyUsagePurpose::DigitalSignature], vec![usage]);
        let key = KeyPair::generate().map_err(cannot)?;
        let certificate = params.signed_by(&key, &self.0).map_err(cannot)?;
        Ok((key, certificate))
    }
}
