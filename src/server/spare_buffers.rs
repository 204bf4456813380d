//! Buffers for a stream of large requests, whose pages another thread has touched beforehand.
//!
//! A cluster in memory keeps each produced batch in the buffer that it came in, so a bulk write always needs fresh
//! pages. The kernel takes as long to provide those as the cluster takes to replicate the batch.

use std::sync::mpsc::{self, Receiver, Sender};

use bytes::BytesMut;

/// So many bytes of buffers are ordered at once, and only after as many have come in requests of about one size. The
/// buffers that go unused therefore never cost more than those that were used.
const ORDER_BYTES: usize = 2 << 20;
/// Smaller requests share their pages, and do not interrupt a stream of large ones.
const MIN_REQUEST_BYTES: usize = 12 << 10;
const PAGE_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct SpareBuffers {
    /// The capacity that the latest large request needed.
    capacity: usize,
    /// The bytes of the latest requests of that capacity, since the last order.
    used_bytes: usize,
    ready: Vec<BytesMut>,
    /// Started by the first order. Its thread ends when this is dropped.
    supplier: Option<Supplier>,
}

impl SpareBuffers {
    /// Counts a request that has arrived whole. A length alone must not make the cluster take memory.
    pub(super) fn note_request(&mut self, size: usize) {
        if !(MIN_REQUEST_BYTES..=ORDER_BYTES).contains(&size) {
            return;
        }
        let capacity = capacity_for(size);
        if std::mem::replace(&mut self.capacity, capacity) != capacity {
            self.used_bytes = 0;
        }
        self.used_bytes += capacity;
        if self.used_bytes >= ORDER_BYTES {
            self.used_bytes = 0;
            self.supplier.get_or_insert_with(Supplier::start).order(capacity);
        }
    }

    /// An empty buffer with room for `size` bytes. It never waits for the other thread.
    pub(super) fn take(&mut self, size: usize) -> BytesMut {
        let capacity = capacity_for(size);
        if capacity != self.capacity {
            return BytesMut::with_capacity(size);
        }
        let fits = |buffer: &mut BytesMut| buffer.capacity() == capacity;
        if !self.ready.last_mut().is_some_and(fits)
            && let Some(delivery) = self.supplier.as_mut().and_then(Supplier::collect)
        {
            self.ready = delivery;
        }
        self.ready.pop_if(fits).unwrap_or_else(|| BytesMut::with_capacity(size))
    }
}

/// At most an eighth more than `size`, which the memory limit allows for.
fn capacity_for(size: usize) -> usize {
    size.next_multiple_of((size.next_power_of_two() / 16).max(1))
}

#[derive(Debug)]
struct Supplier {
    orders: Sender<usize>,
    deliveries: Receiver<Vec<BytesMut>>,
    outstanding: usize,
}

impl Supplier {
    /// One order is filled while the buffers of another wait to be collected.
    const MAX_OUTSTANDING: usize = 2;

    fn start() -> Self {
        let ((orders, ordered), (deliver, deliveries)) = (mpsc::channel(), mpsc::channel());
        // Without the thread nothing is delivered, and each request gets a buffer of its own.
        _ = std::thread::Builder::new()
            .name("mootlog-pages".into())
            .spawn(move || ordered.iter().try_for_each(|capacity| deliver.send(touched(capacity))));
        Self { orders, deliveries, outstanding: 0 }
    }

    fn order(&mut self, capacity: usize) {
        if self.outstanding < Self::MAX_OUTSTANDING && self.orders.send(capacity).is_ok() {
            self.outstanding += 1;
        }
    }

    fn collect(&mut self) -> Option<Vec<BytesMut>> {
        self.deliveries.try_recv().ok().inspect(|_| self.outstanding -= 1)
    }
}

fn touched(capacity: usize) -> Vec<BytesMut> {
    let buffer = |_| {
        let mut buffer = BytesMut::zeroed(capacity);
        buffer.chunks_mut(PAGE_BYTES).for_each(|page| page[0] = 1);
        buffer.clear();
        buffer
    };
    (0..ORDER_BYTES.div_ceil(capacity)).map(buffer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stands in for the other thread, and returns how many bytes were ordered.
    fn take_all(sizes: impl IntoIterator<Item = usize>) -> usize {
        let ((orders, ordered), (deliver, deliveries)) = (mpsc::channel(), mpsc::channel());
        let supplier = Some(Supplier { orders, deliveries, outstanding: 0 });
        let (mut spares, mut bytes) = (SpareBuffers { supplier, ..SpareBuffers::default() }, 0);
        for size in sizes {
            let buffer = spares.take(size);
            assert!(buffer.is_empty() && (size..=size + size / 8).contains(&buffer.capacity()), "{size}");
            spares.note_request(size);
            for delivery in ordered.try_iter().map(touched) {
                bytes += delivery.iter().map(BytesMut::capacity).sum::<usize>();
                deliver.send(delivery).unwrap();
            }
        }
        bytes
    }

    #[test]
    fn a_stream_of_similar_requests_orders_as_much_as_it_uses() {
        assert_eq!(take_all((0..128).map(|index| 65_000 + index)), 128 << 16);
    }

    #[test]
    fn a_short_or_uneven_stream_orders_nothing() {
        assert_eq!(take_all([65_000; 31]), 0);
        assert_eq!(take_all([65_000, 20_000].repeat(200)), 0);
    }

    #[test]
    fn requests_that_never_arrive_order_nothing() {
        let mut spares = SpareBuffers::default();
        (0..8).for_each(|_| drop(spares.take(ORDER_BYTES)));
        assert!(spares.supplier.is_none());
    }

    #[test]
    fn a_change_of_size_gets_no_buffer_of_the_old_size() {
        assert!(take_all([[65_000; 40], [500_000; 40], [15_000; 40]].concat()) > 0);
    }
}
