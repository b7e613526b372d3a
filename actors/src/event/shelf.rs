//! Holds the bodies of one agent's waiting events, in chunks. Events leave in nearly the order in
//! which they came, so chunks empty one after the other.

use std::mem;

const CHUNK_BYTES: usize = 16 * 1024;
/// A chunk is at most this part of all, and a body of its chunk. That bounds the unused room.
const PART: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    chunk: u32,
    at: u32,
    length: u32,
}

#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    bodies: usize,
}

#[derive(Default)]
pub(crate) struct Shelf {
    chunks: Vec<Chunk>,
    vacant: Vec<u32>,
    /// The chunk that is being filled, if it has room.
    open: u32,
    used: usize,
    room: usize,
}

impl Place {
    pub fn len(self) -> usize {
        self.length as usize
    }
}

impl Shelf {
    #[inline]
    pub fn put(&mut self, body: &[u8]) -> Place {
        let fits = |chunk: &Chunk| chunk.bytes.capacity() - chunk.bytes.len() >= body.len();
        let number = match self.chunks.get(self.open as usize) {
            Some(open) if fits(open) => self.open,
            _ => self.add_chunk(body.len()),
        };
        let chunk = &mut self.chunks[number as usize];
        let place =
            Place { chunk: number, at: chunk.bytes.len() as u32, length: body.len() as u32 };
        chunk.bytes.extend_from_slice(body);
        chunk.bodies += 1;
        self.used += body.len();
        place
    }

    fn add_chunk(&mut self, needed: usize) -> u32 {
        let number = self.vacant.pop().unwrap_or_else(|| {
            self.chunks.push(Chunk::default());
            self.chunks.len() as u32 - 1
        });
        let mut size = (self.used / PART).min(CHUNK_BYTES);
        if size >= PART * needed {
            self.open = number;
        } else {
            size = needed;
        }
        self.chunks[number as usize].bytes = Vec::with_capacity(size);
        self.room += size;
        number
    }

    #[inline]
    pub fn get(&self, place: Place) -> &[u8] {
        &self.chunks[place.chunk as usize].bytes[place.at as usize..][..place.len()]
    }

    #[inline]
    pub fn remove(&mut self, place: Place) {
        let chunk = &mut self.chunks[place.chunk as usize];
        chunk.bodies -= 1;
        self.used -= place.len();
        if chunk.bodies == 0 {
            self.room -= mem::take(&mut chunk.bytes).capacity();
            self.vacant.push(place.chunk);
        }
    }

    /// Moves the bodies together if a few are keeping many chunks. `places` gives every one.
    pub fn tidy<'a>(&mut self, places: impl Iterator<Item = &'a mut Place>) {
        if 2 * self.room <= 3 * self.used && 4 * self.vacant.len() <= 3 * self.chunks.len() {
            return;
        }
        let mut untidy = mem::take(self);
        for place in places {
            let old = mem::replace(place, self.put(untidy.get(*place)));
            untidy.remove(old);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn keeps_every_body_and_little_more_whichever_stay() {
        let mut rng = StdRng::seed_from_u64(1);
        let (mut shelf, mut held) = (Shelf::default(), Vec::new());
        for stay in [1.0, 0.02, 0.9, 0.3, 0.0] {
            for _ in 0..3000 {
                let longest = if rng.random_ratio(1, 100) { 40_000 } else { 300 };
                let body = vec![rng.random::<u8>(); rng.random_range(20..longest)];
                held.push((shelf.put(&body), body));
            }
            held.extract_if(.., |_| !rng.random_bool(stay)).for_each(|it| shelf.remove(it.0));
            shelf.tidy(held.iter_mut().map(|(place, _)| place));
            assert!(held.iter().all(|(place, body)| shelf.get(*place) == body));
            let room: usize = shelf.chunks.iter().map(|chunk| chunk.bytes.capacity()).sum();
            assert!(2 * room <= 3 * held.iter().map(|(_, body)| body.len()).sum::<usize>());
        }
        assert_eq!(shelf.chunks.capacity(), 0);
    }
}
