//! Java's `.properties` syntax, in which `server.properties` is written.
//!
//! The `java-properties` crate does not fit: it refuses a comment such as `# C:\users`, which Java skips.

use super::{SettingError, is_secret};

/// The largest settings file that is read.
pub const MAX_PROPERTIES_BYTES: usize = 1 << 20;

/// One entry of a settings file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Property {
    /// The line on which it starts, counted from 1.
    pub line: usize,
    /// Its name.
    pub name: String,
    /// Its value, without the spaces around it.
    pub value: String,
}

/// Reads a file in Java's `.properties` syntax. Its entries must be UTF-8, and its comments may be anything.
pub fn parse_properties(file: &[u8]) -> Result<Vec<Property>, SettingError> {
    if file.len() > MAX_PROPERTIES_BYTES {
        return Err(SettingError::Syntax(format!(
            "a settings file has at most {MAX_PROPERTIES_BYTES} bytes"
        )));
    }
    let text = String::from_utf8_lossy(file).replace("\r\n", "\n");
    // Files that were joined end to end have a byte order mark at the start of each part.
    let trimmed = text.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}').trim());
    let mut lines = (1..).zip(trimmed);
    let mut properties = Vec::<Property>::new();
    while let Some((line, start)) = lines.next() {
        if start.is_empty() || start.starts_with(['#', '!']) {
            continue;
        }
        let mut entry = String::new();
        let mut part = start;
        while let Some(head) = continued(part) {
            entry.push_str(head);
            part = lines.next().map_or("", |(_, next)| next);
        }
        entry.push_str(part);
        if entry.contains([char::REPLACEMENT_CHARACTER, '\0']) {
            return Err(
                SettingError::Syntax("this is not UTF-8 text; save the file as UTF-8".into()).at_line(line)
            );
        }
        if !entry.is_empty() {
            let (name, value) = split(&entry);
            let follows_secret = properties.last().filter(|it| is_secret(&it.name) && !name.contains('.'));
            if let Some(Property { name, .. }) = follows_secret.filter(|it| is_unfinished(&it.value)) {
                let words = format!(
                    "this seems to be more of {name}; end each of its lines but the last in a backslash"
                );
                return Err(SettingError::Syntax(words).at_line(line));
            }
            let read = |text| unescape(text).map_err(|error| error.at_line(line));
            properties.push(Property { line, name: read(name)?, value: read(value)? });
        }
    }
    Ok(properties)
}

/// Whether a value is the beginning of a PEM block or of a JAAS entry. The next line would then be taken for a
/// setting's name, which an error quotes.
fn is_unfinished(value: &str) -> bool {
    value.matches("-----BEGIN ").count() > value.matches("-----END ").count()
        || (value.contains("LoginModule") && !value.ends_with(';'))
}

/// The line without its last backslash, if that is not itself escaped.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    (backslashes % 2 == 1).then(|| &line[..line.len() - 1])
}

/// A name ends at the first `=`, `:` or space that is not escaped.
fn split(entry: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = entry.find(|c: char| {
        let ends = !escaped && (c == '=' || c == ':' || c.is_whitespace());
        escaped = !escaped && c == '\\';
        ends
    });
    let (name, rest) = entry.split_at(end.unwrap_or(entry.len()));
    let rest = rest.trim_start();
    (name, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim())
}

fn unescape(text: &str) -> Result<String, SettingError> {
    // Java's escapes are UTF-16 units, so one character can take two of them.
    let mut units: Vec<u16> = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let c = match if c == '\\' { chars.next().ok_or(c) } else { Err(c) } {
            Ok('u') => {
                units.push(code_unit(&chars.by_ref().take(4).collect::<String>())?);
                continue;
            }
            Ok('t') => '\t',
            Ok('n') => '\n',
            Ok('r') => '\r',
            Ok('f') => '\x0c',
            Ok(plain) | Err(plain) => plain,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    Ok(String::from_utf16_lossy(&units))
}

fn code_unit(digits: &str) -> Result<u16, SettingError> {
    let well_formed = digits.len() == 4 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    u16::from_str_radix(digits, 16).ok().filter(|_| well_formed).ok_or_else(|| {
        // What follows it may be a part of a password.
        SettingError::Syntax(r"\u needs four hex digits; write a backslash as \\".into())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(file: impl AsRef<[u8]>) -> Vec<String> {
        let properties = parse_properties(file.as_ref()).unwrap();
        properties.iter().map(|it| format!("{}:{}={}", it.line, it.name, it.value)).collect()
    }

    #[test]
    fn every_separator_works() {
        assert_eq!(
            read("a=1\nb:2\nc 3\n  d \t= 4  \ne\nf==5\ng\\:\\ h=6"),
            ["1:a=1", "2:b=2", "3:c=3", "4:d=4", "5:e=", "6:f==5", "7:g: h=6"]
        );
    }

    #[test]
    fn lines_continue_but_comments_do_not() {
        let file = "# one \\\na=1,\\ \n   #2,\\\n 3\n! two\nb=c:\\\\\nd=\\";
        assert_eq!(read(file), ["2:a=1,#2,3", "6:b=c:\\", "7:d="]);
    }

    #[test]
    fn escapes_are_javas() {
        assert_eq!(read(r"a=\u00e9\t\q\ud83d\ude00"), ["1:a=é\tq😀"]);
        let error = parse_properties(b"\nlog.dirs=C:\\users").unwrap_err().to_string();
        assert!(error.starts_with(r"line 2: \u needs four hex digits"), "{error}");
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "# café\na=é\n\nb=2\n";
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for file in [
            windows.into_bytes(),
            clean.replace('\n', "\r").into_bytes(),
            clean.replace('\n', " \u{a0}\n").into_bytes(),
            [&b"# caf\xe9\n"[..], "a=é\n\nb=2".as_bytes()].concat(),
        ] {
            assert_eq!(read(file), ["2:a=é", "4:b=2"]);
        }
    }

    #[test]
    fn an_entry_in_another_encoding_is_refused() {
        for file in [&b"a=\xe9"[..], b"\xff\xfea\0=\x001\0", b"a\0=\x001\0"] {
            let error = parse_properties(file).unwrap_err().to_string();
            assert_eq!(error, "line 1: this is not UTF-8 text; save the file as UTF-8");
        }
    }

    #[test]
    fn a_secret_that_lacks_its_backslashes_is_not_quoted() {
        for file in [
            "ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nhush",
            "sasl.jaas.config=a.PlainLoginModule required\nuser_hush=\"hush\";",
        ] {
            let error = parse_properties(file.as_bytes()).unwrap_err().to_string();
            assert!(
                error.starts_with("line 2: this seems to be more of s") && !error.contains("hush"),
                "{error}"
            );
        }
    }

    #[test]
    fn a_huge_file_is_refused() {
        assert!(parse_properties(&vec![b'#'; MAX_PROPERTIES_BYTES + 1]).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_survives_escaping(name in "\\PC{1,12}", value in "\\PC{0,12}") {
            let escape = |text: &str| text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>();
            let file = format!("{} = \\\n  {}", escape(&name), escape(&value));
            prop_assert_eq!(read(file), [format!("1:{name}={value}")]);
        }
    }
}
