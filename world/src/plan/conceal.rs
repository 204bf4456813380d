//! A plan's lines as they may be shown or saved.

use std::borrow::Cow;

use mootlog_protocol::settings::HIDDEN;

use super::{Instruction, Setup};
use crate::line::secret_start;

/// A line of a scenario file, with or without its `>`, that has `[hidden]` for each password and key.
///
/// One that cannot be read is cut off at the first.
pub fn conceal(line: &str) -> Cow<'_, str> {
    let Some(start) = secret_start(line) else { return line.into() };
    let step = line.trim_start().trim_start_matches('>').trim_start();
    let setup = || step.parse().ok().map(|setup: Setup| setup.concealed().to_string());
    let instruction = || {
        let Instruction { trigger, action }: Instruction = step.parse().ok()?;
        Some(Instruction { trigger, action: action.concealed()? }.to_string())
    };
    match setup().or_else(instruction) {
        Some(shown) => [&line[..line.len() - step.len()], &shown].concat().into(),
        None => [&line[..start], HIDDEN].concat().into(),
    }
}

/// The same for each line of a file.
pub fn conceal_all(text: &str) -> String {
    text.lines().map(|line| conceal(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Scenario;

    #[test]
    fn only_the_secrets_go() {
        for (line, shown) in [
            ("> at 1s set-password 'a b' 'green tea' # new", r#"> at 1s set-password "a b" "[hidden]""#),
            ("set-password ann green tea", "set-password ann [hidden]"),
            (
                ">cluster ssl.key.password=tea a.b=c brokers=2",
                r#">cluster brokers=2 ssl.key.password="[hidden]" a.b=c"#,
            ),
            ("cluster sasl.jaas.config=A required k=tea;", "cluster sasl.jaas.config=[hidden]"),
            ("seed orders set-password a token=b", "seed orders set-password a token=b"),
        ] {
            assert_eq!(conceal(line), shown);
        }
    }

    #[test]
    fn no_error_of_a_script_quotes_a_secret() {
        let lines = [
            "> set-password ann hush\"hush",
            "> set-password ann hush hush",
            "set-password ann hush",
            "> cluster ssl.key.password=hush hush",
            "cluster ssl.key.password=hush",
        ];
        for start in ["", "mootlog-scenario 2\n", "mootlog-scenario 2\n> cluster\n", "mootlog-scenario 1\n"] {
            for line in lines {
                let script =
                    <Scenario>::parse(format!("{start}{line}").as_bytes()).and_then(Scenario::script);
                let error = script.unwrap_err().to_string();
                assert!(!error.contains("hush"), "{error}");
            }
        }
    }

    #[test]
    fn a_script_whose_secret_is_hidden_asks_for_it() {
        for steps in ["> cluster ssl.key.password=tea", "> cluster\n> set-password ann tea"] {
            let script = |text: &str| <Scenario>::parse(text.as_bytes()).and_then(Scenario::script);
            let text = format!("mootlog-scenario 2\n{steps}");
            assert!(script(&text).is_ok());
            assert!(script(&conceal_all(&text)).unwrap_err().reason.contains("in place of [hidden]"));
        }
    }
}
