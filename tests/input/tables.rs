//! CSV, TSV, JSON arrays and xlsx.

use fastrand::Rng;
use promptmill::input::{Kind, Template};
use serde_json::json;

use crate::builders::{text_row, xlsx};
use crate::support::*;

pub const CSV: &str =
    "text,id,sum\n\"two\nlines, \"\"quoted\"\"\",007,\"1,5\"\nplain,008,\"2,5\"\n";
const ROWS: [&str; 2] = [
    r#"{"text":"two\nlines, \"quoted\"","id":"007","sum":"1,5"}"#,
    r#"{"text":"plain","id":"008","sum":"2,5"}"#,
];

#[test]
fn however_a_table_was_saved_it_gives_the_same_rows() {
    let semicolons = "text;id;sum\r\n\"two\nlines, \"\"quoted\"\"\";007;1,5\r\nplain;008;2,5";
    let saved = [
        CSV.to_owned(),
        format!("\u{feff}{CSV}"),
        semicolons.to_owned(),
        semicolons.replace(';', "\t"),
        semicolons.replace("\r\n", "\r"),
        format!("sep=;\r\n{semicolons}"),
        format!("Survey, spring\n{semicolons}"),
        format!("Survey,,\n,,\n{CSV},,\n\n"),
        format!("Survey\nExported,today\n\n{CSV}"),
        CSV.replace("text,id,sum", " text , id,sum,").replace("plain", "\n ,,\nplain"),
    ];
    for file in saved {
        assert_eq!(rows("a.csv", &file), ROWS, "{file:?}");
    }
    assert_eq!(rows("a.tsv", utf16le(&format!("\u{feff}{}", semicolons.replace(';', "\t")))), ROWS);
}

#[test]
fn the_first_column_resolves_after_a_mark_and_a_two_line_cell_is_one_prompt() {
    let rows = read("a.csv", "\u{feff}text,id\r\n\"a\r\nb\",1\r\n\r\nc,2\r\n").unwrap();
    assert_eq!(rows.iter().map(|row| row.line).collect::<Vec<_>>(), [Some(2), Some(5)]);
    let template = Template::new(Some("{{text}}"), Kind::Table).unwrap();
    assert_eq!(template.render(&rows[0].json).unwrap(), "a\r\nb");
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    assert_eq!(rows("a.csv", ",text\n0,hi"), [r#"{"column_1":"0","text":"hi"}"#]);
    assert_eq!(rows("a.csv", "a,a,a_2\n1,2"), [r#"{"a":"1","a_3":"2","a_2":""}"#]);
}

#[test]
fn punctuation_in_a_cell_stays_in_it() {
    assert_eq!(rows("a.csv", "t\na; b\nc\nd | e")[0], r#"{"t":"a; b"}"#);
    let quotes = rows("a.tsv", "t\tn\n\"Hi\" she said\t5\" nail\n");
    assert_eq!(quotes, [r#"{"t":"\"Hi\" she said","n":"5\" nail"}"#]);
}

#[test]
fn a_broken_table_is_refused_with_its_line() {
    assert_mentions(refusal("a.csv", "a,b\n1,2\n3,x,y\n4,5"), &["a.csv, line 3", "cell 3"]);
    assert_mentions(refusal("a.csv", "a,b\n1,\"open\n2,x\n"), &["line 2", "not closed"]);
    assert_mentions(refusal("a.csv", "a,b\n1,\"open\n2,\"x\"\n"), &["line 2", "not closed"]);
    assert_mentions(refusal("a.csv", "a,b\n"), &["no rows"]);
    assert_mentions(refusal("a.csv", b"a\ncaf\xe9\n"), &["line 2", "--encoding"]);
    assert_mentions(refusal("a.tsv", format!("a\n\"{}", "x".repeat(9 << 20))), &["line 2", "8 MB"]);
    assert_mentions(refusal("a.tsv", "a\t".repeat(20_000)), &["16384"]);
}

#[test]
fn any_cells_survive_csv_and_json_across_read_blocks() {
    let mut rng = Rng::with_seed(1);
    let pieces = ["word", " ", ",", ";", "\"", "\n", "\r\n", "猫", "🦀", "\\", "]", "}"];
    let mut cell =
        || -> String { (0..rng.usize(..40)).map(|_| rng.choice(pieces).unwrap()).collect() };
    let table: Vec<_> = (0..3000).map(|id| [id.to_string(), cell(), cell()]).collect();
    let expected: Vec<_> =
        table.iter().map(|[id, a, b]| json!({"id": id, "a": a, "b": b})).collect();

    let quoted = |cell: &String| format!("\"{}\"", cell.replace('"', "\"\""));
    let lines = table.iter().map(|[id, a, b]| format!("{id},{},{}\r\n", quoted(a), quoted(b)));
    let csv = lines.fold("id,a,b\r\n".to_owned(), |csv, line| csv + &line);
    for (name, file) in
        [("a.csv", csv), ("a.json", serde_json::to_string_pretty(&expected).unwrap())]
    {
        let parse = |row: &String| serde_json::from_str::<serde_json::Value>(row).unwrap();
        assert_eq!(rows(name, file).iter().map(parse).collect::<Vec<_>>(), expected, "{name}");
    }
}

#[test]
fn a_json_file_holds_an_array_or_a_run_of_rows() {
    let rows_of = |name| read(name, "[\n {\"n\":\n  1.50},\n \"bare\"\n]\n").unwrap();
    let read: Vec<_> = rows_of("a.json").into_iter().map(|row| (row.json, row.line)).collect();
    assert_eq!(read, [(r#"{"n":1.50}"#.into(), Some(2)), (r#""bare""#.into(), Some(4))]);
    assert_eq!(rows_of("stdin"), rows_of("a.json"));
    assert_eq!(rows("a.json", "{\"a\":1}\n{\"a\":2}").len(), 2);

    for broken in ["[{},\n]", "[{}\n{}]", "[{},\n{}", "[{\n\"a\":}]", "[{},\n7]"] {
        assert_mentions(refusal("a.json", broken), &["a.json, line 2"]);
    }
    assert_mentions(refusal("a.json", "[ ]"), &["empty"]);
    assert_mentions(refusal("a.json", format!("[\"{}", "x".repeat(9 << 20))), &["8 MB"]);
}

pub fn typed_sheet() -> String {
    text_row(&["", "Report"])
        + &text_row(&["", "zip", "sum", "day", "at", "ok", "note"])
        + r#"<row r="5"><c r="B5" s="1"><v>7</v></c><c><v>0.30000000000000004</v></c>
        <c s="2"><v>45293</v></c><c s="3"><v>0.5</v></c><c t="b"><v>1</v></c><c t="s"><v>0</v></c></row>"#
}

#[test]
fn xlsx_cells_read_as_a_person_would_write_them() {
    let expected =
        r#"{"zip":"007","sum":"0.3","day":"2024-01-02","at":"12:00:00","ok":"TRUE","note":"猫"}"#;
    let cover = text_row(&["Exported today"]) + &text_row(&["by the shop"]);
    for (first, second) in [(typed_sheet(), cover.clone()), (cover, typed_sheet())] {
        let rows = read("a.xlsx", xlsx(&first, &second, "猫")).unwrap();
        assert_eq!(
            rows.iter().map(|row| (&*row.json, row.line)).collect::<Vec<_>>(),
            [(expected, Some(5))]
        );
    }
    assert_mentions(refusal("a.xlsx", xlsx("", "", "")), &["empty"]);
}

#[test]
fn a_small_table_cannot_grow_into_endless_rows() {
    let long = "x".repeat(200_000);
    let source = open("a.tsv", format!("{long}\n{}", "1\n".repeat(10_000))).unwrap();
    assert_mentions(source.rows.last().unwrap().unwrap_err(), &["archive bomb"]);
}
