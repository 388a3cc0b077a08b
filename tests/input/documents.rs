//! PDF, DOCX and HTML.

use crate::builders::{docx, zip};
use crate::pdf_builder::{HELLO, pdf};
use crate::support::*;

fn text(name: &str, bytes: impl AsRef<[u8]>) -> String {
    chunks(open(name, bytes).unwrap()).concat()
}

pub const PAGE: &str = r#"<!DOCTYPE html><style>p { color: red }</style><script>if (a<b) f("<p>")</script>
    <h2>Größe &amp; more</h2><p>One <b>bo</b>ld
    word.<br>Next<svg/><!-- note --><svg><svg></svg><text>icon</text></svg><ul><li>a<li>b</ul>
    <table><tr><th>x<th>y<th>z<tr><td>1</td><td></td><td>3</td></table><pre> a
  b</pre>"#;

pub const BODY: &str = r#"
    <w:p><w:pPr><w:pStyle w:val="Heading1"/><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:t>Title</w:t></w:r></w:p>
    <w:p><w:r><w:t>R&amp;D </w:t></w:r><w:moveFrom><w:r><w:t>old</w:t></w:r></w:moveFrom>
        <w:ins><w:r><w:t>new</w:t><w:tab/><w:t>&#29483;</w:t><w:br/><w:t>line</w:t></w:r></w:ins></w:p>
    <w:tbl><w:tr><w:tc><w:p><w:t>a</w:t></w:p></w:tc><w:tc/><w:tc><w:p><w:t>c</w:t></w:p></w:tc></w:tr></w:tbl>
    <w:p><w:pPr><w:numPr/></w:pPr><w:r><w:t>item</w:t></w:r></w:p>"#;

#[test]
fn html_gives_the_text_that_a_reader_sees() {
    let expected =
        "## Größe & more\n\nOne bold word.\nNext\n- a\n- b\n\nx | y | z\n1 |  | 3\n\n a\n  b";
    assert_eq!(text("a.html", PAGE), expected);
    assert_eq!(text("a.html", "<div>".repeat(100_000) + "deep"), "deep");
    assert_mentions(refusal("a.html", "<script>app()</script>"), &["empty"]);
}

#[test]
fn an_element_that_closes_itself_hides_nothing_after_it() {
    for name in ["script", "style", "iframe", "select", "title", "textarea"] {
        let page = format!("<p>before</p><{name} id='a'/><p>after</p>");
        assert_eq!(text("a.xhtml", page), "before\n\nafter", "{name}");
    }
}

#[test]
fn docx_gives_its_text_with_changes_accepted() {
    assert_eq!(text("a.docx", docx(BODY)), "# Title\n\nR&D new\t猫\nline\n\na |  | c\n\n- item");
}

#[test]
fn a_pdf_gives_its_text_even_without_its_extension() {
    assert_eq!(text("a.PDF", pdf(HELLO, &[])), "Hello there.");
    assert_eq!(text("stdin", pdf("/X Do", &[HELLO])), "Hello there.");
}

#[test]
fn a_scan_is_refused_by_name() {
    let picture = "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI";
    assert_mentions(refusal("scan.pdf", pdf(picture, &[])), &["scan.pdf", "no text", "OCR"]);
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
        let mut file = docx(BODY);
        let directory = file.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
        file[directory + 24..][..4].copy_from_slice(&size.to_le_bytes());
        file
    };
    for name in ["a.docx", "a.xlsx"] {
        assert_mentions(refusal(name, claiming(500 << 20)), &["archive bomb"]);
        assert_mentions(refusal(name, claiming(10)), &["not a readable"]);
    }
}
