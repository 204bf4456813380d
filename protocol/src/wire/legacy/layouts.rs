//! The fields of each API's old versions, and of the oldest one that `kafka-protocol` has.

use kafka_protocol::messages::ApiKey;

use super::rewrite::Field::{self, *};

type Fields = &'static [Field];

#[derive(Clone, Copy)]
pub(in crate::wire) struct Layout {
    /// The oldest version that the crate has, and whether its lengths are varints (KIP-482).
    pub(super) modern: i16,
    pub(super) is_flexible: bool,
    /// None where our own codec knows the old versions.
    pub(super) request: Option<Fields>,
    pub(super) response: Option<Fields>,
}

const BYTE: Field = Fixed(1);
const ERROR: Field = Fixed(2);
const INT: Field = Fixed(4);
const LONG: Field = Fixed(8);
const MINUS_ONE: &[u8] = &[0xff; 8];
const SAME: Option<Fields> = Some(&[Rest]);

const fn throttle(since: i16) -> Field {
    Since(since, &INT, &[0; 4])
}

/// An ACL or a filter. Before version 1 every resource's name is literal.
macro_rules! acl {
    ($($before:expr),*) => {
        &[$($before,)* BYTE, Text, Since(1, &BYTE, &[3]), Text, Text, BYTE, BYTE]
    };
}

/// Topics by name, each with its partitions by index.
macro_rules! topics {
    ($($field:expr),*) => {
        Array(&[Text, Array(&[INT, $($field),*])])
    };
}

pub(super) fn of(key: ApiKey) -> Option<Layout> {
    let (modern, request, response): (i16, Option<Fields>, Option<Fields>) = match key {
        ApiKey::Produce => {
            (3, None, Some(const { &[topics![ERROR, LONG, Since(2, &LONG, MINUS_ONE)], throttle(1)] }))
        }
        // The limit of the whole response, and the isolation level.
        ApiKey::Fetch => (
            4,
            Some(&[INT, INT, INT, Since(3, &INT, &[0x7f, 0xff, 0xff, 0xff]), Since(4, &BYTE, &[0]), Rest]),
            None,
        ),
        ApiKey::ListOffsets => (1, Some(&[INT, topics![LONG, OnlyIn(0, 4)]]), None),
        // The generation, the member and the retention time.
        ApiKey::OffsetCommit => (
            2,
            Some(&[
                Text,
                Since(1, &INT, &[0xff; 4]),
                Since(1, &Text, &[0, 0]),
                Since(2, &LONG, MINUS_ONE),
                topics![LONG, OnlyIn(1, 8), Text],
            ]),
            SAME,
        ),
        ApiKey::CreateTopics => (
            2,
            Some(&[
                Array(&[Text, INT, Fixed(2), Array(&[INT, Numbers]), Array(&[Text, Text])]),
                INT,
                Since(1, &BYTE, &[0]),
            ]),
            Some(const { &[throttle(2), Array(&[Text, ERROR, Since(1, &Text, &[0xff; 2])])] }),
        ),
        ApiKey::DeleteTopics => (1, SAME, Some(const { &[throttle(1), Rest] })),
        ApiKey::OffsetForLeaderEpoch => (
            2,
            Some(&[topics![Since(2, &INT, &[0xff; 4]), INT]]),
            Some(
                const { &[throttle(2), Array(&[Text, Array(&[ERROR, INT, Since(1, &INT, &[0xff; 4]), LONG])])] },
            ),
        ),
        ApiKey::WriteTxnMarkers => (
            1,
            Some(&[Array(&[LONG, Fixed(2), BYTE, Array(&[Text, Numbers]), INT])]),
            Some(&[Array(&[LONG, topics![ERROR]])]),
        ),
        ApiKey::DescribeAcls => (
            1,
            Some(acl![]),
            Some(&[
                INT,
                ERROR,
                Text,
                Array(&[BYTE, Text, Since(1, &BYTE, &[3]), Array(&[Text, Text, BYTE, BYTE])]),
            ]),
        ),
        ApiKey::CreateAcls => (1, Some(&[Array(acl![])]), SAME),
        ApiKey::DeleteAcls => {
            (1, Some(&[Array(acl![])]), Some(&[INT, Array(&[ERROR, Text, Array(acl![ERROR, Text])])]))
        }
        // Version 0 says whether a value is the default where later ones give its source, but Kafka always says no.
        ApiKey::DescribeConfigs => (
            1,
            Some(&[Array(&[BYTE, Text, Names]), Since(1, &BYTE, &[0])]),
            Some(&[
                INT,
                Array(&[
                    ERROR,
                    Text,
                    BYTE,
                    Text,
                    Array(&[
                        Text,
                        Text,
                        BYTE,
                        OnlyIn(0, 1),
                        Since(1, &BYTE, &[0]),
                        BYTE,
                        Since(1, &Array(&[Text, Text, BYTE]), &[0; 4]),
                    ]),
                ]),
            ]),
        ),
        ApiKey::OffsetFetch
        | ApiKey::AlterReplicaLogDirs
        | ApiKey::DescribeLogDirs
        | ApiKey::CreateDelegationToken
        | ApiKey::RenewDelegationToken
        | ApiKey::ExpireDelegationToken
        | ApiKey::DescribeDelegationToken => (1, SAME, SAME),
        _ => return None,
    };
    Some(Layout { modern, is_flexible: key == ApiKey::WriteTxnMarkers, request, response })
}
