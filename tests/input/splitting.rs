//! Where documents are cut, and how little an edit moves the cuts.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use fastrand::Rng;
use promptmill::input::{ReadOptions, document};

use crate::support::*;

fn options(chunk_size: usize) -> ReadOptions {
    ReadOptions { chunk_size, ..ReadOptions::default() }
}

fn split(text: &str, size: usize) -> Vec<String> {
    chunks(document("doc", text.to_owned(), &options(size)).unwrap())
}

/// Sentences of random words, `length` characters in all with the blank line that ends them.
fn paragraph(rng: &mut Rng, length: RangeInclusive<usize>) -> String {
    let length = rng.usize(length);
    let mut text = String::new();
    while text.len() < length {
        text.extend((0..rng.usize(2..9)).map(|_| rng.lowercase()));
        text += if rng.usize(..15) == 0 { ". " } else { " " };
    }
    format!("{}x.\n\n", &text[..length - 4])
}

#[track_caller]
fn assert_sound(text: &str, size: usize) -> Vec<String> {
    let chunks = split(text, size);
    assert_eq!(chunks.concat(), text, "size {size}");
    for chunk in &chunks {
        assert!(chunk.chars().count() <= size && !chunk.trim().is_empty(), "{chunk:?} of {text:?}");
    }
    chunks
}

#[test]
fn chunks_fit_hold_text_and_rejoin_exactly() {
    assert_sound(&"Größe 猫 🦀".repeat(200), 5);
    assert_sound(&"Größe 猫 🦀\n".repeat(200), 5);
    assert_sound(&"🦀".repeat(100), 1);
    let words =
        ["a", "Größe", "猫。", "🦀", "end.", "\"so!\"", "#", "e\u{301}", "loooooooooooooooong"];
    let gaps = ["", " ", " ", "\n", "\n\n", "\r\n\r\n", "\n\n  ", "\u{a0}", "\t"];
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let text: String = (0..rng.usize(1..400))
            .flat_map(|_| [rng.choice(gaps).unwrap(), rng.choice(words).unwrap()])
            .collect();
        assert_sound(&text, rng.usize(9..80));
    }
}

#[test]
fn only_white_space_that_no_chunk_can_hold_is_dropped() {
    let chunks = split(&format!("one{}two", " ".repeat(1000)), 10);
    assert_eq!(chunks.iter().map(|chunk| chunk.trim()).collect::<Vec<_>>(), ["one", "two"]);
}

#[test]
fn cuts_fall_at_the_best_kind_of_boundary_that_there_is() {
    let mut rng = Rng::with_seed(1);
    let prose: String = (0..200).map(|_| paragraph(&mut rng, 50..=900)).collect();
    let ends_all_with = |text: &str, end: &str| {
        let chunks = assert_sound(text, 1000);
        assert!(chunks.len() > 20 && chunks.iter().all(|chunk| chunk.ends_with(end)), "{end:?}");
    };
    ends_all_with(&prose, "\n\n");
    ends_all_with(&prose.replace('\n', "\r\n"), "\r\n\r\n");
    ends_all_with(&prose.replace("\n\n", "\n"), ".\n");
    ends_all_with(&prose.replace("\n\n", " "), ". ");
    ends_all_with(&prose.replace([' ', '\n'], "").replace('.', "。"), "。");
    ends_all_with(&prose.replace("\n\n", " ").replace('.', ""), " ");

    let sections: String = prose.split_inclusive("\n\n").flat_map(|p| ["## Part\n\n", p]).collect();
    assert!(split(&sections, 1000).iter().all(|chunk| chunk.starts_with("## Part")));
}

#[test]
fn a_stream_splits_like_a_text_in_memory_and_knows_its_lines() {
    let mut rng = Rng::with_seed(2);
    let text: String = (0..600).map(|_| paragraph(&mut rng, 20..=900).replace('a', "猫")).collect();
    assert_eq!(chunks(open_with("a.txt", &text, &options(500)).unwrap()), split(&text, 500));

    let rows = open_with("a.txt", "one\n\ntwo\n", &options(5)).unwrap().rows;
    assert_eq!(rows.map(|row| row.unwrap().line).collect::<Vec<_>>(), [Some(1), Some(3)]);
}

#[test]
fn text_with_no_boundaries_fills_its_chunks() {
    assert_eq!(assert_sound(&"a".repeat(100_000), 1000).len(), 100);
    let mut rng = Rng::with_seed(3);
    let noise: String = (0..100_000).map(|_| rng.alphanumeric()).collect();
    assert!(assert_sound(&noise, 500).len() < 300);
}

/// The table in `docs/development.md`. `SPLIT_DOCUMENTS=200` with `--nocapture` prints it.
#[test]
fn an_inserted_paragraph_changes_few_chunks_and_chunks_are_two_thirds_full() {
    const SIZE: usize = 4000;
    let documents = std::env::var("SPLIT_DOCUMENTS").map_or(2, |count| count.parse().unwrap());
    let mut all_changes = Vec::new();
    for lengths in [80..=300, 200..=800, 100..=1800, 1000..=2400, 300..=300, 500..=500, 900..=900] {
        let (mut changes, mut chars, mut count) = (Vec::new(), 0, 0);
        for seed in 0..documents {
            let mut rng = Rng::with_seed(seed);
            let paragraphs: Vec<_> = (0..72 * SIZE * 2 / (lengths.start() + lengths.end()))
                .map(|_| paragraph(&mut rng, lengths.clone()))
                .collect();
            let before: HashSet<_> = split(&paragraphs.concat(), SIZE).into_iter().collect();
            chars += before.iter().map(String::len).sum::<usize>();
            count += before.len();
            for _ in 0..10 {
                let mut edited = paragraphs.clone();
                edited.insert(rng.usize(..=edited.len()), paragraph(&mut rng, lengths.clone()));
                let after = split(&edited.concat(), SIZE);
                changes.push(after.iter().filter(|chunk| !before.contains(*chunk)).count());
            }
        }
        let fill = chars as f64 / (count * SIZE) as f64;
        let counts: Vec<_> = (1..=7).map(|n| changes.iter().filter(|&&c| c == n).count()).collect();
        println!("paragraphs of {lengths:?}: fill {fill:.3}, edits changing 1 to 7: {counts:?}");
        assert!(fill > 2.0 / 3.0, "{lengths:?}: {fill}");
        all_changes.extend(changes);
    }
    let over_three = all_changes.iter().filter(|&&changed| changed > 3).count();
    assert!(over_three * 100 <= all_changes.len() * 2, "{over_three} of {}", all_changes.len());
    assert!(all_changes.iter().all(|&changed| changed <= 7));
}

#[test]
fn a_chunk_size_out_of_range_is_refused() {
    for size in [0, usize::MAX] {
        assert_mentions(
            document("doc", "a".into(), &options(size)).unwrap_err(),
            &["1 to 1000000"],
        );
    }
}
