//! A hostile PDF is an error, not a crash. This needs its own `main`, to be run again as the child.

mod pdf_builder;

use std::io::Cursor;

use pdf_builder::{HELLO, pdf};
use promptmill::input::{ReadOptions, isolate_pdf_reading, open_reader};

fn first_row(file: Vec<u8>) -> Result<String, String> {
    let source = open_reader("a.pdf", Box::new(Cursor::new(file)), &ReadOptions::default());
    Ok(source.map_err(|error| error.to_string())?.rows.next().unwrap().unwrap().json)
}

fn main() {
    isolate_pdf_reading();

    assert_eq!(first_row(pdf(HELLO, &[])).unwrap(), r#"{"text":"Hello there."}"#);
    assert!(first_row(pdf("", &[])).unwrap_err().contains("scan"));

    let deeply_nested = pdf(&"[".repeat(500_000), &[]);
    let ten_of_the_next = "/X Do ".repeat(10);
    let forms = [vec![ten_of_the_next.as_str(); 12], vec![HELLO]].concat();
    for hostile in [deeply_nested, pdf("/X Do", &forms)] {
        let error = first_row(hostile).unwrap_err();
        assert!(error.contains("a.pdf") && error.contains("more time or memory"), "{error}");
    }
}
