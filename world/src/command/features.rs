//! The argument of `set-feature`.

use mootlog_base::nearest;
use mootlog_protocol::Release;

use crate::line::{Argument, Word, Words};

/// Features, each with a level, as in `metadata.version=27 transaction.version=2`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeatureLevels(pub Vec<(String, i32)>);

impl Argument for FeatureLevels {
    fn take(words: &mut Words) -> Result<Self, String> {
        let (known, mut levels) = (Release::NEWEST.supported_features(), Vec::<(String, i32)>::new());
        for (name, level) in <Vec<(String, String)>>::take(words)? {
            if known.iter().all(|it| it.name != name) {
                let nearest = nearest(&name, known.iter().map(|it| it.name.as_str())).unwrap_or_default();
                return Err(format!("there is no feature {name:?}; the nearest is {nearest}"));
            } else if levels.iter().any(|(earlier, _)| *earlier == name) {
                return Err(format!("{name} is given twice"));
            }
            levels.push((name, i32::read(&level)?));
        }
        Ok(Self(levels))
    }

    fn put(&self, line: &mut Vec<String>) {
        Vec::from_iter(self.0.iter().map(|(name, level)| (name.clone(), level.to_string()))).put(line);
    }
}
