//! The unsigned varints of Kafka's formats: seven bits to a byte, the lowest first.

/// Takes one from the front of `input`, unless it is cut short or longer than `MAX_BYTES`.
#[inline(always)]
pub fn read<const MAX_BYTES: usize>(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for index in 0..MAX_BYTES {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Gives `put` the bytes of `value`.
#[inline]
pub fn write(mut value: u64, mut put: impl FnMut(u8)) {
    while value >= 0x80 {
        put(value as u8 | 0x80);
        value >>= 7;
    }
    put(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_reads_back_only_whole_and_within_the_limit() {
        for (value, length) in [(0, 1), (127, 1), (128, 2), (u32::MAX.into(), 5), (u64::MAX, 10)] {
            let mut bytes = Vec::new();
            write(value, |byte| bytes.push(byte));
            assert_eq!((bytes.len(), read::<10>(&mut &bytes[..])), (length, Some(value)));
            assert_eq!(read::<10>(&mut &bytes[..length - 1]), None);
            assert_eq!(read::<5>(&mut &bytes[..]).is_some(), length <= 5);
        }
    }
}
