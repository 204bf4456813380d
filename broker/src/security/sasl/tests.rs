//! No token breaks a mechanism, and none but the right one gets in.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use mootlog_metadata::access::{AccessImage, ScramMechanism};
use proptest::prelude::{Strategy, prop_assert, proptest};

use super::*;

const NOW: WallTime = WallTime(1_000_000);

fn bearer(claims: &str) -> String {
    let [header, claims] = [r#"{"alg":"none"}"#, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    format!("n,,\x01auth=Bearer {header}.{claims}.\x01\x01")
}

/// `text` with one stretch replaced.
fn damaged(text: String) -> impl Strategy<Value = String> {
    (0..=text.len(), 0..4usize, "[,=.\x00\x01 anr2Cé]{0,3}")
        .prop_map(move |(at, cut, new)| [&text[..at], &new, &text[text.len().min(at + cut)..]].concat())
}

#[test]
fn a_token_is_valid_until_it_expires() {
    let check = |claims| oauth::check(&bearer(claims), None, NOW).unwrap();
    let validity = Some(Duration::from_millis(500));
    assert_eq!(
        check(r#"{"sub":"ann?>","exp":1000.5}"#),
        Ok(Turn::Accepted { user: "ann?>".into(), reply: vec![], validity })
    );
    assert!(check(r#"{"sub":"ann","exp":1e300}"#).is_ok());
    assert!(check(r#"{"sub":"ann","exp":1000}"#).is_err());
    assert!(check(&format!(r#"{{"sub":"ann","exp":2000,"a":{}}}"#, "[".repeat(100_000))).is_err());
}

proptest! {
    #[test]
    fn a_damaged_bearer_message_is_judged_without_a_panic(message in damaged(bearer(r#"{"sub":"a","exp":2000}"#))) {
        _ = oauth::check(&message, None, NOW);
    }

    #[test]
    fn any_claims_are_judged_without_a_panic(value in r#"(-?[0-9]{1,20}(e[0-9]{1,3})?|""|"a"|\[\]|\[1,"a",null\]|null|\{\})"#) {
        for name in ["sub", "exp", "iat", "scope"] {
            _ = oauth::check(&bearer(&format!(r#"{{"sub":"a","exp":2000,"{name}":{value}}}"#)), None, NOW);
        }
    }

    #[test]
    fn nobody_gets_in_where_there_are_no_users(first in damaged("n,a=a=2C,m=x,n=a=2C,r=n,e=1".into()), plain in damaged("\0a\0b".into())) {
        let (access, rng) = (AccessImage::default(), &mut Rng::new(0, "test"));
        prop_assert!(scram::Challenged::new(&first, ScramMechanism::SHA_256, &access, rng).is_err());
        let offer = &Offer { mechanism: Mechanism::Plain, max_session: None, jaas: None };
        let around = Surroundings { offer, overrides_jaas: &|_| false, now: NOW, rng };
        prop_assert!(plain::check(&plain, &around, &access, &mut CheckedPasswords::default()).is_err());
    }
}
