//! What a setting is: a name, a type, a default and a rule for its values.

use std::fmt;
use std::time::Duration;

/// A setting's type, numbered as DescribeConfigs numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    Text = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    /// Text that is never shown, logged or recorded.
    Password = 9,
}

/// Which values of its type a setting takes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    Any,
    AtLeast(i64),
    Between(i64, i64),
    /// From 0 to 1.
    Fraction,
    /// One of these words. In a list, each item must be one of them.
    OneOf(&'static [&'static str]),
    OneOfAnyCase(&'static [&'static str]),
    /// Says what was expected, if the value is not that.
    Custom(fn(Value<'_>) -> Result<(), String>),
}

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub name: &'static str,
    pub kind: Kind,
    /// Kafka's default.
    pub(super) default: Option<&'static str>,
    pub(super) rule: Rule,
    /// Whether a broker setting may change while the cluster runs.
    pub(super) dynamic: bool,
    /// Whether DescribeConfigs leaves it out until it is set.
    pub(super) hidden: bool,
    /// Whether a listener can have a value of its own, as `listener.name.NAME.KEY`.
    pub(super) per_listener: bool,
    /// Whether Kafka leaves it to a plug-in, so that DescribeConfigs knows nothing of it.
    pub(super) plug_in: bool,
    pub doc: &'static str,
}

impl Definition {
    /// An empty `default` stands for none, except for a list.
    pub(super) const fn new(
        name: &'static str,
        kind: Kind,
        default: &'static str,
        rule: Rule,
        doc: &'static str,
    ) -> Self {
        let default = if default.is_empty() && !matches!(kind, Kind::List) { None } else { Some(default) };
        Self {
            name,
            kind,
            default,
            rule,
            dynamic: false,
            hidden: false,
            per_listener: false,
            plug_in: false,
            doc,
        }
    }

    pub(super) const fn per_listener(mut self) -> Self {
        self.per_listener = true;
        self
    }

    pub(super) const fn plug_in(mut self) -> Self {
        self.plug_in = true;
        self.hidden()
    }

    pub(super) const fn dynamic(mut self) -> Self {
        self.dynamic = true;
        self
    }

    pub(super) const fn hidden(mut self) -> Self {
        self.hidden = true;
        self
    }

    /// For a list, whose default is otherwise an empty one.
    pub(super) const fn no_default(mut self) -> Self {
        self.default = None;
        self
    }

    /// For a text, which otherwise has none.
    pub(super) const fn empty_default(mut self) -> Self {
        self.default = Some("");
        self
    }

    pub(super) const fn unsigned(mut self) -> Self {
        self.rule = Rule::AtLeast(0);
        self
    }

    /// Reads `text` as Kafka does. The error says what was expected.
    pub(super) fn parse<'a>(&self, text: &'a str) -> Result<Value<'a>, String> {
        let value = Value::parse(self.kind, text.trim())?;
        self.rule.check(value)?;
        Ok(value)
    }

    pub(super) fn default_value(&self) -> Value<'static> {
        self.default.map_or(Value::Unset, |text| self.parse(text).expect("a default obeys its own rule"))
    }
}

impl Rule {
    fn check(self, value: Value<'_>) -> Result<(), String> {
        let expect =
            |holds: bool, expected: &dyn Fn() -> String| if holds { Ok(()) } else { Err(expected()) };
        let choice = |words: &[&str], same: fn(&str, &str) -> bool| {
            let known = value.items().all(|item| words.iter().any(|word| same(word, item)));
            expect(known, &|| format!("one of {}", words.join(", ")))
        };
        match self {
            Self::Any => Ok(()),
            Self::AtLeast(min) => expect(value.long() >= min, &|| format!("at least {min}")),
            Self::Between(min, max) => {
                expect((min..=max).contains(&value.long()), &|| format!("from {min} to {max}"))
            }
            // Kafka asks whether a number is out of range, which NaN never is.
            Self::Fraction => {
                expect((0.0..=1.0).contains(&value.double()) || value.double().is_nan(), &|| {
                    "from 0 to 1".into()
                })
            }
            Self::OneOf(words) => choice(words, |a, b| a == b),
            Self::OneOfAnyCase(words) => choice(words, str::eq_ignore_ascii_case),
            Self::Custom(check) => check(value),
        }
    }
}

/// A value that has its setting's type. Reading it as another type is a mistake in our tables, and panics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value<'a> {
    Unset,
    Boolean(bool),
    Whole(i64),
    Double(f64),
    Text(&'a str),
    List(&'a str),
}

impl<'a> Value<'a> {
    fn parse(kind: Kind, text: &'a str) -> Result<Self, String> {
        let whole = |max: i64| match text.parse() {
            Ok(number) if (-max - 1..=max).contains(&number) => Ok(Self::Whole(number)),
            Ok(_) => Err(format!("a whole number up to {max}")),
            Err(_) => Err("a whole number".to_owned()),
        };
        match kind {
            Kind::Boolean => {
                text.to_ascii_lowercase().parse().map(Self::Boolean).map_err(|_| "true or false".into())
            }
            Kind::Short => whole(i16::MAX.into()),
            Kind::Int => whole(i32::MAX.into()),
            Kind::Long => whole(i64::MAX),
            Kind::Double => {
                // Java lets a number end in the letter of its type.
                let digits = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
                let number = digits.parse::<f64>().ok().filter(|number| number.is_finite() || text == "NaN");
                number.map(Self::Double).ok_or_else(|| "a number".into())
            }
            Kind::List => Ok(Self::List(text)),
            Kind::Text | Kind::Class | Kind::Password => Ok(Self::Text(text)),
        }
    }

    pub(super) fn flag(self) -> bool {
        let Self::Boolean(flag) = self else { panic!("{self:?} read as a boolean") };
        flag
    }

    pub(super) fn long(self) -> i64 {
        let Self::Whole(number) = self else { panic!("{self:?} read as a whole number") };
        number
    }

    pub(super) fn int(self) -> i32 {
        self.long().try_into().expect("the setting's type is INT")
    }

    pub(super) fn short(self) -> i16 {
        self.long().try_into().expect("the setting's rule keeps it within 16 bits")
    }

    /// A number of bytes or of things.
    pub(super) fn size(self) -> usize {
        self.long().max(0).try_into().unwrap_or(usize::MAX)
    }

    pub(super) fn double(self) -> f64 {
        let Self::Double(number) = self else { panic!("{self:?} read as a double") };
        number
    }

    pub(super) fn millis(self) -> Duration {
        Duration::from_millis(self.long().max(0).unsigned_abs())
    }

    /// A time for which a negative number means no limit.
    pub(super) fn limit(self) -> Option<Duration> {
        self.long().try_into().ok().map(Duration::from_millis)
    }

    /// The period of something that repeats. It is never zero, which would keep the clock from moving.
    pub(super) fn period(self) -> Duration {
        self.millis().max(Duration::from_millis(1))
    }

    pub(super) fn seconds(self) -> Duration {
        self.millis().saturating_mul(1000)
    }

    pub(super) fn minutes(self) -> Duration {
        self.seconds().saturating_mul(60)
    }

    /// A number a second, for which its type's greatest means no limit.
    pub(super) fn rate(self) -> Option<f64> {
        Some(self.long()).filter(|rate| ![i32::MAX.into(), i64::MAX].contains(rate)).map(|rate| rate as f64)
    }

    pub(super) fn text(self) -> Option<String> {
        self.is_given().then(|| self.to_string())
    }

    pub(super) fn lowercase(self) -> String {
        self.to_string().to_ascii_lowercase()
    }

    pub(super) fn is_given(self) -> bool {
        !matches!(self, Self::Unset | Self::Text("") | Self::List(""))
    }

    pub(super) fn words(self) -> Vec<String> {
        self.items().map(String::from).collect()
    }

    /// The short names of assignors, which may have been given by their classes.
    pub(super) fn assignors(self) -> Vec<String> {
        let class = |item: &'a str| item.rsplit('.').next().unwrap_or(item);
        self.items().map(|item| class(item).trim_end_matches("Assignor").to_lowercase()).collect()
    }

    /// The items of a list. Text counts as one item.
    pub(super) fn items(self) -> impl Iterator<Item = &'a str> {
        let (text, limit) = match self {
            Self::Unset | Self::List("") => ("", 0),
            Self::Text(text) => (text, 1),
            Self::List(text) => (text, usize::MAX),
            _ => panic!("{self:?} read as a list"),
        };
        text.splitn(limit, ',').map(str::trim)
    }

    /// As DescribeConfigs shows it.
    pub(super) fn shown(self) -> Option<String> {
        (self != Self::Unset).then(|| self.to_string())
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unset => Ok(()),
            Self::Boolean(flag) => flag.fmt(f),
            Self::Whole(number) => number.fmt(f),
            Self::Double(number) => f.write_str(&java_double(number)),
            Self::Text(text) => f.write_str(text),
            Self::List(_) => f.write_str(&self.words().join(",")),
        }
    }
}

/// Java's `Double.toString`, which tools compare with what they set.
fn java_double(number: f64) -> String {
    if number == 0.0 || number.is_nan() || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(kind: Kind, text: &str) -> Result<String, String> {
        Definition::new("x", kind, "", Rule::Any, "").parse(text).map(|value| value.to_string())
    }

    #[test]
    fn values_are_read_and_shown_as_java_does() {
        for (kind, text, expected) in [
            (Kind::Boolean, " TRUE ", "true"),
            (Kind::Int, "+007", "7"),
            (Kind::Long, "-9223372036854775808", "-9223372036854775808"),
            (Kind::Double, "1", "1.0"),
            (Kind::Double, "NaN", "NaN"),
            (Kind::Double, "0.50d", "0.5"),
            (Kind::Double, "0.0001", "1.0E-4"),
            (Kind::Double, "1.7976931348623157E308", "1.7976931348623157E308"),
            (Kind::List, "compact , delete", "compact,delete"),
        ] {
            assert_eq!(shown(kind, text).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_value_of_another_type_is_refused() {
        for (kind, text) in [
            (Kind::Boolean, "yes"),
            (Kind::Short, "32768"),
            (Kind::Int, "2147483648"),
            (Kind::Long, "1.0"),
            (Kind::Long, ""),
            (Kind::Double, "nan"),
        ] {
            assert!(shown(kind, text).is_err(), "{text}");
        }
    }
}
