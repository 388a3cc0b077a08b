//! Chooses cuts that an edit elsewhere in the text does not move.
//!
//! Filling each chunk from the left would let one inserted paragraph shift every later cut, and
//! every later chunk would be paid for again. Instead, start with a cut at every boundary and take
//! cuts away one at a time, whenever the pieces on both sides fit in one chunk: worse kinds of
//! boundary first, and within a kind in the order of a hash of the text after the cut. That order
//! owes nothing to position, so an edit reaches a distant cut only along a chain of neighbours
//! whose hashes happen to ascend. The price is chunks that are about 72% full.

use super::boundary::Boundary;

/// Enough context to tell one occurrence of a common word from another.
const CONTEXT_BYTES_MIN: usize = 48;

/// The lengths in bytes of the chunks of `text`, each of at most `size` characters.
pub fn chunk_lengths(text: &str, size: usize) -> impl Iterator<Item = usize> + use<> {
    let mut packer = Packer { size, pieces: Vec::new() };
    packer.add(text, &Boundary::BEST_FIRST);
    packer.pieces.into_iter().map(|piece| piece.bytes)
}

struct Packer {
    size: usize,
    pieces: Vec<Piece>,
}

struct Piece {
    bytes: usize,
    chars: usize,
}

struct Cut {
    /// The index of the piece that follows.
    piece: usize,
    rank: u32,
}

impl Packer {
    fn add(&mut self, text: &str, boundaries: &[Boundary]) {
        let chars = text.chars().count();
        match boundaries {
            _ if chars == 0 => {}
            _ if chars <= self.size => self.pieces.push(Piece { bytes: text.len(), chars }),
            // Some of this white space will be dropped anyway, so it is not worth a broken word.
            [Boundary::Character] if text[text.trim_end().len()..].chars().count() > self.size => {
                let (word, space) = text.split_at(text.trim_end().len());
                self.add(word, boundaries);
                self.add_white_space(space);
            }
            [boundary, finer @ ..] => self.add_segments(text, *boundary, finer),
            [] => self.add_white_space(text),
        }
    }

    /// Decides each cut once a cut of higher rank follows it. By then, all lower cuts between it
    /// and its higher neighbours are decided. So one pass with a stack gives the same result as
    /// sorting the cuts by rank.
    fn add_segments(&mut self, text: &str, boundary: Boundary, finer: &[Boundary]) {
        let mut undecided: Vec<Cut> = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let (segment, after) = rest.split_at(boundary.first_segment(rest));
            if rest.len() < text.len() {
                let context = segment.len().min(self.size).max(CONTEXT_BYTES_MIN).min(rest.len());
                let rank = rank(&rest.as_bytes()[..context]);
                while let Some(lower) = undecided.pop_if(|cut| cut.rank <= rank) {
                    self.remove_if_possible(&lower);
                }
                undecided.push(Cut { piece: self.pieces.len(), rank });
            }
            self.add(segment, finer);
            rest = after;
        }
        undecided.iter().rev().for_each(|cut| self.remove_if_possible(cut));
    }

    fn remove_if_possible(&mut self, cut: &Cut) {
        if self.pieces[cut.piece - 1].chars + self.pieces[cut.piece].chars <= self.size {
            let after = self.pieces.remove(cut.piece);
            let before = &mut self.pieces[cut.piece - 1];
            before.bytes += after.bytes;
            before.chars += after.chars;
        }
    }

    /// What no boundary divides: at most one character, amid more white space than fits.
    fn add_white_space(&mut self, mut text: &str) {
        while !text.is_empty() {
            let end = text.char_indices().nth(self.size).map_or(text.len(), |(end, _)| end);
            self.add(&text[..end], &[]);
            text = &text[end..];
        }
    }
}

/// Changing this moves every cut, so that no stored answer to a document could be reused.
fn rank(context: &[u8]) -> u32 {
    // A CRC alone is linear, and would rank numbered paragraphs in a regular pattern.
    crc32fast::hash(context).wrapping_mul(0x9E37_79B1)
}
