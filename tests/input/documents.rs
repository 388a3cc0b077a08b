//! What PDF, DOCX and HTML have in common: refusals, warnings, and chunks that know their pages.

use promptmill::input::{ReadOptions, Row};

use crate::builders::{docx, zip};
use crate::pdf_builder::{HELLO, SCAN, pdf, pdf_of_pages, show};
use crate::support::*;

pub fn text(name: &str, bytes: impl AsRef<[u8]>) -> String {
    text_and_warnings(name, bytes).0
}

pub fn text_and_warnings(name: &str, bytes: impl AsRef<[u8]>) -> (String, Vec<String>) {
    let options = ReadOptions::default();
    (chunks(open_with(name, bytes, &options).unwrap()).concat(), options.warnings.take())
}

/// The Markdown of a table whose rows are given with commas between their cells.
pub fn table(rows: &[&str]) -> String {
    let mut lines: Vec<_> =
        rows.iter().map(|row| format!("| {} |", row.replace(',', " | "))).collect();
    lines.insert(1, format!("|{}", " --- |".repeat(rows[0].split(',').count())));
    lines.join("\n")
}

#[test]
fn a_pdf_gives_its_text_even_without_its_extension() {
    assert_eq!(text_and_warnings("a.PDF", pdf(HELLO, &[])), ("Hello there.".into(), vec![]));
    assert_eq!(text("stdin", pdf("/X Do", &[HELLO])), "Hello there.");
}

#[test]
fn a_scan_is_refused_by_name_even_with_a_stamp_in_its_margin() {
    for page in [SCAN.to_owned(), format!("{SCAN} {}", show(500, 20, "Scanned 0001"))] {
        assert_mentions(refusal("scan.pdf", pdf(&page, &[])), &["scan.pdf", "no text", "OCR"]);
    }
}

#[test]
fn scanned_pages_are_marked_and_listed() {
    let file = pdf_of_pages(&[HELLO, SCAN, SCAN, "", HELLO, HELLO, SCAN].map(String::from), &[]);
    let (text, warnings) = text_and_warnings("a.pdf", file);
    assert_eq!(text.matches("[this page could not be read").count(), 3);
    assert_eq!(warnings.len(), 1);
    assert_mentions(&warnings[0], &["a.pdf: ", "pages 2-3, 7", "OCR"]);
}

#[test]
fn a_pdf_that_is_mostly_a_scan_is_read_only_on_request() {
    let file = pdf_of_pages(&[HELLO, SCAN, SCAN].map(String::from), &[]);
    assert_mentions(refusal("a.pdf", &file), &["2 of the PDF's 3 pages", "`skip_unreadable`"]);
    let options = ReadOptions { skip_unreadable: true, ..ReadOptions::default() };
    assert!(chunks(open_with("a.pdf", file, &options).unwrap())[0].starts_with("Hello there."));
    assert_mentions(&options.warnings.take()[0], &["pages 2-3"]);
}

#[test]
fn each_chunk_knows_its_pages_wherever_the_cuts_fall() {
    let mut rng = fastrand::Rng::with_seed(12);
    let page = |number| {
        let line = |line| show(70, 700 - 30 * line, &format!("p{number} p{number}."));
        (0..rng.i32(0..6)).map(line).collect::<String>()
    };
    let file = pdf_of_pages(&(1..=30).map(page).collect::<Vec<_>>(), &[]);
    for chunk_size in [12, 40, 150] {
        let options = ReadOptions { chunk_size, ..ReadOptions::default() };
        for Row { json, pages, .. } in open_with("a.pdf", &file, &options).unwrap().rows.flatten() {
            let mut named: Vec<u32> = json.split(['p', ' ', '.']).flat_map(str::parse).collect();
            named.dedup();
            assert_eq!(pages.iter().map(|page| page.number).collect::<Vec<_>>(), named, "{json}");
        }
    }
}

#[test]
fn a_long_table_is_cut_between_its_rows() {
    let page = format!("<table>{}</table>", "<tr><td>Dr. Lee. Yes.<td>12".repeat(40));
    let options = ReadOptions { chunk_size: 70, ..ReadOptions::default() };
    let chunks = chunks(open_with("a.html", page, &options).unwrap());
    assert!(chunks.len() > 10);
    for chunk in chunks {
        assert!(chunk.starts_with("| ") && chunk.trim_end().ends_with(" |"), "{chunk:?}");
    }
}

#[test]
fn a_file_that_is_not_what_its_name_says_is_refused() {
    for name in ["a.pdf", "a.docx", "a.xlsx"] {
        assert_mentions(refusal(name, "plain text"), &[name, "not a readable"]);
        assert_mentions(refusal(name, ""), &[name, "empty"]);
    }
    assert_mentions(refusal("a.docx", zip(&[("a", "b")])), &["no document inside"]);
    assert_mentions(refusal("a.docx", b"\xD0\xCF\x11\xE0"), &["password"]);
    assert_mentions(refusal("a.xls", "old"), &["save it as xlsx or CSV"]);
}

#[test]
fn an_archive_that_claims_too_much_or_too_little_is_refused() {
    let claiming = |size: u32| {
        let mut file = docx("<w:p/>");
        let directory = file.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
        file[directory + 24..][..4].copy_from_slice(&size.to_le_bytes());
        file
    };
    for name in ["a.docx", "a.xlsx"] {
        assert_mentions(refusal(name, claiming(500 << 20)), &["archive bomb"]);
        assert_mentions(refusal(name, claiming(10)), &["not a readable"]);
    }
}
