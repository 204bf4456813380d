//! One access control entry.

use std::fmt;

/// A newtype for one of Kafka's codes. It is no enum, since a later Kafka's log may hold codes that are new.
macro_rules! codes {
    ($(#[$doc:meta])* $kind:ident { $($constant:ident $code:literal $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $kind(pub i8);

        impl $kind {
            /// In a filter, every value.
            pub const ANY: Self = Self(1);
            $(
                #[doc = concat!("Kafka's `", $name, "`.")]
                pub const $constant: Self = Self($code);
            )*
            /// Each value that an entry may have.
            pub const KNOWN: &[Self] = &[$(Self::$constant),*];

            /// Whether an entry may have it.
            pub fn is_known(self) -> bool {
                Self::KNOWN.contains(&self)
            }
        }

        /// As Kafka's tools spell it.
        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($code => f.pad($name),)*
                    other => other.fmt(f),
                }
            }
        }
    };
}

codes! {
    /// What an entry is about.
    ResourceType {
        TOPIC 2 "Topic",
        GROUP 3 "Group",
        CLUSTER 4 "Cluster",
        TRANSACTIONAL_ID 5 "TransactionalId",
        DELEGATION_TOKEN 6 "DelegationToken",
        USER 7 "User",
    }
}

codes! {
    /// How an entry's name is compared with a resource's.
    Pattern {
        LITERAL 3 "literal",
        PREFIXED 4 "prefixed",
    }
}

codes! {
    /// What is done to a resource.
    Operation {
        ALL 2 "All",
        READ 3 "Read",
        WRITE 4 "Write",
        CREATE 5 "Create",
        DELETE 6 "Delete",
        ALTER 7 "Alter",
        DESCRIBE 8 "Describe",
        CLUSTER_ACTION 9 "ClusterAction",
        DESCRIBE_CONFIGS 10 "DescribeConfigs",
        ALTER_CONFIGS 11 "AlterConfigs",
        IDEMPOTENT_WRITE 12 "IdempotentWrite",
        CREATE_TOKENS 13 "CreateTokens",
        DESCRIBE_TOKENS 14 "DescribeTokens",
        TWO_PHASE_COMMIT 15 "TwoPhaseCommit",
    }
}

codes! {
    /// Whether an entry allows or denies.
    Permission {
        DENY 2 "Deny",
        ALLOW 3 "Allow",
    }
}

impl ResourceType {
    /// Whether any request does this to a resource of this type.
    pub fn has(self, operation: Operation) -> bool {
        let bits: i32 = match self {
            Self::TOPIC => 0xdf8,
            Self::GROUP => 0xd48,
            Self::CLUSTER => 0x1fa0,
            Self::TRANSACTIONAL_ID => 0x110,
            _ => 0,
        };
        operation == Operation::ALL || (operation.is_known() && bits & 1 << operation.0 != 0)
    }
}

impl Pattern {
    /// In a filter, every entry that covers the name.
    pub const MATCH: Self = Self(2);
}

impl Operation {
    /// Whether an entry that allows this operation also allows `other`.
    pub fn implies(self, other: Self) -> bool {
        self == other
            || self == Self::ALL
            || (other == Self::DESCRIBE
                && [Self::READ, Self::WRITE, Self::DELETE, Self::ALTER].contains(&self))
            || (other, self) == (Self::DESCRIBE_CONFIGS, Self::ALTER_CONFIGS)
    }
}

/// Allows or denies one principal one operation on some resources.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    /// The resources' type.
    pub resource_type: ResourceType,
    /// How `name` is compared.
    pub pattern: Pattern,
    /// The resource's name, a prefix, or `*`.
    pub name: String,
    /// `User:NAME`, or `User:*` for everyone.
    pub principal: String,
    /// The client's address, or `*`.
    pub host: String,
    /// The operation.
    pub operation: Operation,
    /// Whether it allows or denies.
    pub permission: Permission,
}

impl Acl {
    /// The name of the one resource of the type Cluster.
    pub const CLUSTER: &str = "kafka-cluster";
    /// As a literal name, a host or a user's name, it stands for all.
    pub const WILDCARD: &str = "*";

    /// Whether it is about the resource of its type that has this name.
    pub fn covers(&self, name: &str) -> bool {
        match self.pattern {
            Pattern::PREFIXED => name.starts_with(&self.name),
            pattern => pattern == Pattern::LITERAL && (self.name == name || self.name == Self::WILDCARD),
        }
    }

    /// Whether it is about this principal, from some host.
    pub fn is_about(&self, principal: &str) -> bool {
        self.principal == principal || self.principal == "User:*"
    }

    /// Whether it is about this principal when it comes from `host`.
    pub fn applies_to(&self, principal: &str, host: &str) -> bool {
        self.is_about(principal) && (self.host == host || self.host == Self::WILDCARD)
    }

    /// Whether it allows or denies `operation`. A denial implies nothing.
    pub fn decides(&self, operation: Operation) -> bool {
        match self.permission {
            Permission::ALLOW => self.operation.implies(operation),
            _ => [operation, Operation::ALL].contains(&self.operation),
        }
    }
}

/// Such as `Allow User:alice Read on Topic orders`. Names are as clients sent them, so escape the text.
impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource_type, pattern, name, principal, host, operation, permission } = self;
        write!(f, "{permission} {principal} {operation} on {resource_type} {name}")?;
        if *pattern != Pattern::LITERAL {
            write!(f, " ({pattern})")?;
        }
        if host == Self::WILDCARD { Ok(()) } else { write!(f, " from {host}") }
    }
}
