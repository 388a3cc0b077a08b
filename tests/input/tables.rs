//! CSV, TSV, JSON arrays and xlsx.

use fastrand::Rng;
use promptmill::input::Kind;
use promptmill::template::Template;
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
        format!("```csv\n{CSV}```\n"),
        format!("Survey, spring\n{semicolons}"),
        format!("Survey,,\n,,\n{CSV},,\n\n"),
        format!("Survey\nExported,today\n\n{CSV}"),
        CSV.replace("text,id,sum", " text , id,sum,").replace("plain", "\n ,,\nplain"),
    ];
    for file in saved {
        assert_eq!(rows("a.csv", &file), ROWS, "{file:?}");
    }
    assert_eq!(rows("a.tsv", CSV), ROWS);
    assert_eq!(rows("a.tsv", "last, first\nLi, Bo"), [r#"{"last, first":"Li, Bo"}"#]);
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
    assert_mentions(refusal("a.csv", b"a\ncaf\xe9\n"), &["line 2", "the option `encoding`"]);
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
    assert_mentions(refusal("a.jsonl", "[\n{}\n]"), &["the extension .json"]);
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

#[test]
fn spaces_around_a_separator_are_no_part_of_a_cell() {
    let expected = [r#"{"id":"1","text":"Late, but fine"}"#, r#"{"id":"2","text":"Good"}"#];
    for file in [
        "id, text\n1, \"Late, but fine\"\n2, Good\n",
        "\"id\", \"text\"\n\"1\" ,  \"Late, but fine\" \n2, Good\n",
        "id,text\n1, \"Late, but fine\"\n2,Good\n",
    ] {
        assert_eq!(rows("a.csv", file), expected, "{file:?}");
    }
    assert_eq!(rows("a.csv", "id,code\n1,  x\n"), [r#"{"id":"1","code":"  x"}"#]);
}

#[test]
fn a_list_of_one_column_keeps_its_unquoted_commas() {
    let late_comma = [vec!["Good"; 40], vec!["Late, but fine"]].concat();
    let lists: [&[&str]; 5] = [
        &["Late, but it works", "Nice, thanks", "Broken, sent back"],
        &["Good", "She said, \"no\"", "Yes, yes, yes"],
        &["Late; it works", "Nice; thanks"],
        &["1,5", "2,25"],
        &late_comma,
    ];
    for (list, line_end) in lists.iter().flat_map(|list| [(list, "\n"), (list, "\r\n\r\n")]) {
        let expected: Vec<_> = list.iter().map(|cell| json!({"c": cell}).to_string()).collect();
        assert_eq!(rows("a.csv", format!("c{line_end}{}", list.join(line_end))), expected);
    }
}

#[test]
fn a_header_is_not_taken_for_a_title_because_its_rows_are_wider() {
    let refused = refusal("a.csv", "id,text\n1,a, b, c\n2,d, e, f\n3,g, h, i\n");
    assert_mentions(refused, &["line 2", "double quotes"]);
}

#[test]
fn a_stray_quote_swallows_no_row() {
    let posts = "id\ttext\n1\t\"Best screen ever\n2\tToo dim\n3\tI wanted the 27\"\n";
    assert_mentions(refusal("a.tsv", posts), &["line 2", "one row or several"]);
    assert_mentions(refusal("a.csv", posts.replace('\t', ",")), &["line 2", "one row or several"]);

    let never_closed = rows("a.tsv", "id\ttext\n1\t\"Best\n2\tA \"dim\" one\n3\t\"Last");
    let texts = [("1", "\"Best"), ("2", "A \"dim\" one"), ("3", "\"Last")];
    assert_eq!(never_closed, texts.map(|(id, text)| json!({"id": id, "text": text}).to_string()));
    assert_eq!(rows("a.tsv", "a\tb\n\"x\t5\"\n"), [r#"{"a":"\"x","b":"5\""}"#]);
}

#[test]
fn a_quoted_cell_may_hold_lines_with_separators() {
    assert_eq!(
        rows("a.tsv", "id\tcode\n1\t\"if a:\n\tb\"\n"),
        [r#"{"id":"1","code":"if a:\n\tb"}"#]
    );
    assert_eq!(
        rows("a.csv", "id,t\n1,\"Hi\nThanks, Al\"\n"),
        [r#"{"id":"1","t":"Hi\nThanks, Al"}"#]
    );
}

#[test]
fn no_line_of_a_header_becomes_a_row() {
    assert_eq!(rows("a.csv", format!("{CSV}\u{feff}{CSV}")), [ROWS, ROWS].concat());
    let grouped = "Customer,,Feedback,\nname,city,score,text\nA,Oslo,4,Good\n";
    assert_eq!(rows("a.csv", grouped), [r#"{"name":"A","city":"Oslo","score":"4","text":"Good"}"#]);
}

#[test]
fn a_whole_table_in_one_json_object_is_refused() {
    for frame in [
        r#"{"id":{"0":1,"1":2},"text":{"0":"Good","1":null}}"#,
        r#"{"text":{"0":"Good"}}"#,
        r#"{"a":{"id":1,"text":"Good"},"b":{"id":2,"text":"Late"}}"#,
        r#"{"columns":["text"],"index":[0],"data":[["Good"]]}"#,
        r#"{"schema":{"fields":[]},"data":[{"text":"Good"}]}"#,
        r#"{"id":[1,2],"text":["Good","Late"]}"#,
    ] {
        for name in ["a.json", "a.jsonl", "stdin"] {
            assert_mentions(refusal(name, frame), &[r#"orient="records""#]);
        }
        assert_eq!(rows("a.json", format!("[{frame}]")), [frame]);
        assert_eq!(rows("a.jsonl", format!("{frame}\n{{}}")), [frame, "{}"]);
    }
    assert_eq!(rows("a.json", r#"{"text":"Good","user":{"id":1}}"#).len(), 1);
}

#[test]
fn pythons_nan_is_null_wherever_it_falls() {
    let written = r#"{"a":NaN,"b":[-Infinity,-1,Infinity],"NaN":"\"NaN\\"}"#;
    let read = r#"{"a":null,"b":["-Infinity",-1,"Infinity"],"NaN":"\"NaN\\"}"#;
    let many = vec![written; 20_000];
    for (name, file) in [
        ("a.jsonl", many.join("\n")),
        ("stdin", many.join("\n")),
        ("a.json", format!("[{}]", many.join(","))),
    ] {
        assert_eq!(rows(name, file), vec![read; many.len()], "{name}");
    }
}
