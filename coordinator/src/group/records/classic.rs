//! The record of a classic group: one generation, with its members and their assignments.

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::WallTime;

use super::{CLASSIC_GROUP, Reader, Writer};
use crate::host::StateRecord;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClassicValue {
    pub(crate) protocol_type: StrBytes,
    pub(crate) generation: i32,
    pub(crate) protocol: Option<StrBytes>,
    pub(crate) leader: Option<StrBytes>,
    /// When the group last changed its state.
    pub(crate) changed_at: WallTime,
    pub(crate) members: Vec<ClassicMemberValue>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClassicMemberValue {
    pub(crate) id: StrBytes,
    pub(crate) instance: Option<StrBytes>,
    pub(crate) client_id: StrBytes,
    pub(crate) client_host: StrBytes,
    pub(crate) rebalance_timeout_ms: i32,
    pub(crate) session_timeout_ms: i32,
    /// For the group's chosen protocol.
    pub(crate) metadata: Bytes,
    pub(crate) assignment: Bytes,
}

pub(crate) fn classic(group: &str, value: Option<&ClassicValue>) -> StateRecord {
    StateRecord {
        key: Writer::new(CLASSIC_GROUP).string(group).finish(),
        value: value.map(ClassicValue::encode),
    }
}

impl ClassicValue {
    fn encode(&self) -> Bytes {
        Writer::new(3)
            .string(&self.protocol_type)
            .i32(self.generation)
            .nullable_string(self.protocol.as_deref())
            .nullable_string(self.leader.as_deref())
            .i64(self.changed_at.0)
            .array(&self.members, |writer, member| {
                writer.string(&member.id).nullable_string(member.instance.as_deref());
                writer.string(&member.client_id).string(&member.client_host);
                writer.i32(member.rebalance_timeout_ms).i32(member.session_timeout_ms);
                writer.bytes(&member.metadata).bytes(&member.assignment)
            })
            .finish()
    }

    pub(super) fn read(reader: &mut Reader, version: i16) -> Option<Self> {
        if !(3..=4).contains(&version) {
            return None;
        }
        reader.flexible = version == 4;
        Some(Self {
            protocol_type: reader.string()?,
            generation: reader.i32()?,
            protocol: reader.nullable_string()?,
            leader: reader.nullable_string()?,
            changed_at: WallTime(reader.i64()?),
            members: reader.array(ClassicMemberValue::read)?,
        })
    }
}

impl ClassicMemberValue {
    fn read(reader: &mut Reader) -> Option<Self> {
        let member = Self {
            id: reader.string()?,
            instance: reader.nullable_string()?,
            client_id: reader.string()?,
            client_host: reader.string()?,
            rebalance_timeout_ms: reader.i32()?,
            session_timeout_ms: reader.i32()?,
            metadata: reader.bytes()?,
            assignment: reader.bytes()?,
        };
        reader.tags().map(|_| member)
    }
}
