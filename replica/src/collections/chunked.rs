//! A list that grows without moving what it holds.

use std::ops::{Index, IndexMut};

const CHUNK: usize = 256;

/// Keeps its items in chunks of one size. A `Vec` of 100,000 replicas would be copied at each doubling, and leave the
/// allocator with as much again in pieces that nothing else fits.
#[derive(Clone, Debug)]
pub(super) struct ChunkedVec<T> {
    /// The first chunk, which is all that most lists need.
    head: Vec<T>,
    /// None of these is empty, and all before the last are full.
    rest: Vec<Vec<T>>,
}

impl<T> Default for ChunkedVec<T> {
    fn default() -> Self {
        Self { head: Vec::new(), rest: Vec::new() }
    }
}

impl<T> ChunkedVec<T> {
    pub(super) fn len(&self) -> usize {
        self.rest.len() * CHUNK + self.rest.last().unwrap_or(&self.head).len()
    }

    pub(super) fn push(&mut self, item: T) {
        let last = self.rest.last_mut().unwrap_or(&mut self.head);
        if last.len() < CHUNK {
            return last.push(item);
        }
        let mut chunk = Vec::with_capacity(CHUNK);
        chunk.push(item);
        self.rest.push(chunk);
    }

    /// Removes an item, and puts the last in its place.
    pub(super) fn swap_remove(&mut self, position: usize) -> T {
        let last = self.rest.last_mut().unwrap_or(&mut self.head).pop().expect("the position is in the list");
        self.rest.pop_if(|chunk| chunk.is_empty());
        if position == self.len() { last } else { std::mem::replace(&mut self[position], last) }
    }

    pub(super) fn clear(&mut self) {
        self.head.clear();
        self.rest.clear();
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        (0..self.len()).map(|position| &self[position])
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.head.iter_mut().chain(self.rest.iter_mut().flatten())
    }
}

impl<T> Index<usize> for ChunkedVec<T> {
    type Output = T;

    fn index(&self, position: usize) -> &T {
        match position / CHUNK {
            0 => &self.head[position],
            chunk => &self.rest[chunk - 1][position % CHUNK],
        }
    }
}

impl<T> IndexMut<usize> for ChunkedVec<T> {
    fn index_mut(&mut self, position: usize) -> &mut T {
        match position / CHUNK {
            0 => &mut self.head[position],
            chunk => &mut self.rest[chunk - 1][position % CHUNK],
        }
    }
}

#[cfg(test)]
mod tests {
    use mootlog_base::Rng;

    use super::*;

    #[test]
    fn it_holds_what_a_vec_holds_as_it_grows_and_shrinks_across_chunks() {
        let mut rng = Rng::new(1, "chunked");
        let (mut list, mut model) = (ChunkedVec::default(), Vec::new());
        for (step, goal) in [3 * CHUNK + 1, CHUNK - 1, 2 * CHUNK, 0, CHUNK + 1].into_iter().enumerate() {
            while model.len() != goal {
                if model.is_empty() || (model.len() < goal) != rng.one_in(4) {
                    list.push((step, model.len()));
                    model.push((step, model.len()));
                } else {
                    let position = if rng.one_in(4) { model.len() - 1 } else { rng.index(model.len()) };
                    assert_eq!(list.swap_remove(position), model.swap_remove(position));
                }
                assert_eq!(list.len(), model.len());
            }
            assert!(list.iter().eq(&model) && list.iter_mut().eq(&mut model));
        }
        list.clear();
        assert_eq!(list.len(), 0);
    }
}
