//! The classes of characters that RE2/J knows by name.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// Unicode's general categories and the scripts of Unicode 6.0. RE2/J takes no other name or spelling.
const UNICODE_NAMES: &str = "Any C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps \
    S Sc Sk Sm So Z Zl Zp Zs Unknown \
    Arabic Armenian Avestan Balinese Bamum Batak Bengali Bopomofo Brahmi Braille Buginese Buhid \
    Canadian_Aboriginal Carian Cham Cherokee Common Coptic Cuneiform Cypriot Cyrillic Deseret Devanagari \
    Egyptian_Hieroglyphs Ethiopic Georgian Glagolitic Gothic Greek Gujarati Gurmukhi Han Hangul Hanunoo \
    Hebrew Hiragana Imperial_Aramaic Inherited Inscriptional_Pahlavi Inscriptional_Parthian Javanese Kaithi \
    Kannada Katakana Kayah_Li Kharoshthi Khmer Lao Latin Lepcha Limbu Linear_B Lisu Lycian Lydian Malayalam \
    Mandaic Meetei_Mayek Mongolian Myanmar New_Tai_Lue Nko Ogham Ol_Chiki Old_Italic Old_Persian \
    Old_South_Arabian Old_Turkic Oriya Osmanya Phags_Pa Phoenician Rejang Runic Samaritan Saurashtra \
    Shavian Sinhala Sundanese Syloti_Nagri Syriac Tagalog Tagbanwa Tai_Le Tai_Tham Tai_Viet Tamil Telugu \
    Thaana Thai Tibetan Tifinagh Ugaritic Vai Yi";

const POSIX_NAMES: &str =
    "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

/// `\p{NAME}`.
pub(super) fn unicode(name: &str) -> Option<ClassUnicode> {
    UNICODE_NAMES.split(' ').find(|known| *known == name)?;
    Some(match name {
        // Surrogates, which no text holds.
        "Cs" => ClassUnicode::empty(),
        "C" => table(r"[\p{Cc}\p{Cf}\p{Co}]"),
        "Unknown" => table(r"[\p{Cn}\p{Co}]"),
        _ => table(&format!(r"\p{{{name}}}")),
    })
}

/// `[:NAME:]`.
pub(super) fn posix(name: &str) -> Option<ClassUnicode> {
    POSIX_NAMES.split(' ').any(|known| known == name).then(|| table(&format!("[[:{name}:]]")))
}

/// `\d`, `\s` or `\w`, which hold only ASCII.
pub(super) fn perl(letter: char) -> Option<ClassUnicode> {
    match letter {
        'd' => posix("digit"),
        's' => Some(table(r"[\t\n\f\r ]")),
        'w' => posix("word"),
        _ => None,
    }
}

/// The characters between two code points, either of which may be a surrogate.
pub(super) fn range(low: u32, high: u32) -> ClassUnicode {
    let (low, high) = (char::from_u32(low).unwrap_or('\u{e000}'), char::from_u32(high).unwrap_or('\u{d7ff}'));
    ClassUnicode::new((low <= high).then(|| ClassUnicodeRange::new(low, high)))
}

/// Looks a class up in the tables of `regex-syntax`, which gives one of a single character as a literal.
fn table(class: &str) -> ClassUnicode {
    match regex_syntax::parse(class).expect("the class is a known one").into_kind() {
        HirKind::Class(Class::Unicode(class)) => class,
        HirKind::Literal(literal) => ClassUnicode::new(
            String::from_utf8_lossy(&literal.0).chars().map(|it| ClassUnicodeRange::new(it, it)),
        ),
        other => unreachable!("{class} is {other:?}"),
    }
}
