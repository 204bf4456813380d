//! A certificate's subject as Java writes it in the form of RFC 2253, which is a client's name in Kafka.

use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509Certificate};

/// The types that have a name. Any other is written as its number.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(super) fn of(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = X509Certificate::from_der(certificate).ok()?;
    let parts =
        certificate.subject().iter_rdn().map(|part| Vec::from_iter(part.iter().map(attribute)).join("+"));
    let mut parts = Vec::from_iter(parts);
    parts.reverse();
    Some(parts.join(","))
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let (number, value) = (attribute.attr_type().to_id_string(), attribute.attr_value());
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number).map(|(_, keyword)| *keyword);
    let (tag, bytes) = (value.tag().0 as u8, value.data);
    match keyword.zip(text(tag, bytes)) {
        Some((keyword, text)) => format!("{keyword}={}", escaped(&text)),
        None => {
            let digits = Vec::from_iter(bytes.len().to_be_bytes().into_iter().skip_while(|byte| *byte == 0));
            let length = if bytes.len() < 0x80 {
                vec![bytes.len() as u8]
            } else {
                [&[0x80 | digits.len() as u8], &digits[..]].concat()
            };
            let der = [&[tag], &length[..], bytes].concat();
            format!(
                "{}=#{}",
                keyword.unwrap_or(&number),
                String::from_iter(der.iter().map(|byte| format!("{byte:02x}")))
            )
        }
    }
}

fn text(tag: u8, bytes: &[u8]) -> Option<String> {
    const BMP_STRING: u8 = 30;
    /// UTF8String, PrintableString, T61String, IA5String and GeneralString.
    const STRINGS: [u8; 5] = [12, 19, 20, 22, 27];
    if tag == BMP_STRING {
        let units = bytes.chunks_exact(2).map(|pair| u16::from_be_bytes([pair[0], pair[1]]));
        return Some(String::from_utf16_lossy(&Vec::from_iter(units)));
    }
    STRINGS.contains(&tag).then(|| String::from_utf8_lossy(bytes).into())
}

fn escaped(text: &str) -> String {
    let is_blank = |c| c == ' ' || c == '\r';
    let inside = text.len() - text.trim_start_matches(is_blank).len()..text.trim_end_matches(is_blank).len();
    String::from_iter(text.char_indices().map(|(at, c)| match c {
        '\0' => "\\00".into(),
        _ if ",=+<>#;\"\\".contains(c) || !inside.contains(&at) => format!("\\{c}"),
        _ => c.to_string(),
    }))
}

#[test]
fn the_last_part_comes_first_and_an_unnamed_type_is_in_hex() {
    use rcgen::{CertificateParams, DistinguishedName, DnType, DnValue, KeyPair};
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    let email = DnValue::Ia5String("a@b".try_into().unwrap());
    params.distinguished_name.push(DnType::CustomDnType(vec![1, 2, 840, 113_549, 1, 9, 1]), email);
    params.distinguished_name.push(DnType::OrganizationName, "Shop, Inc.");
    params.distinguished_name.push(DnType::CommonName, " é b ");
    let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
    assert_eq!(of(certificate.der()).unwrap(), r"CN=\ é b\ ,O=Shop\, Inc.,1.2.840.113549.1.9.1=#1603614062");
}
