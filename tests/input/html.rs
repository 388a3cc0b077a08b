//! Web pages read as a browser shows them.

use promptmill::input::ReadOptions;

use crate::documents::{table, text, text_and_warnings};
use crate::support::*;

pub const PAGE: &str = r#"<!DOCTYPE html><style>p { color: red }</style><script>if (a<b) f("<p>")</script>
    <h2>Größe &amp; more</h2><p>One <b>bo</b>ld
    <a href="/w">word</a>.<br>Next<svg/><!-- note --><ul><li>a<li>b</ul>
    <table><tr><th>x<th>y<th>z<tr><td>1</td><td></td><td>3</td></table><pre> a
  b</pre>"#;

#[track_caller]
fn assert_reads(cases: &[(&str, &str)]) {
    for (page, expected) in cases {
        assert_eq!(text("a.html", page), *expected, "{page}");
    }
}

#[test]
fn a_page_keeps_its_structure_and_loses_its_markup() {
    let table = table(&["x,y,z", "1,,3"]);
    let expected = format!(
        "## Größe & more\n\nOne bold word.\nNext\n\n- a\n- b\n\n{table}\n\n```\n a\n  b\n```"
    );
    assert_eq!(text_and_warnings("a.html", PAGE), (expected, vec![]));
    assert_reads(&[("<p>1. Pay<p>-5 * a_b &lt;c&gt;<p># 7", "1. Pay\n\n-5 * a_b <c>\n\n# 7")]);
    assert_mentions(refusal("a.html", "<script>app()</script>"), &["empty"]);
}

#[test]
fn what_stands_apart_is_not_run_together() {
    assert_reads(&[
        ("10<sup>6</sup> H<sub>2</sub>O x<sup>n+1</sup>y 1<sup>st</sup>", "10⁶ H₂O x^{n+1}y 1st"),
        ("<code>2<sup>8</sup></code> 40<span style='vertical-align:super'>2</span>", "2⁸ 40²"),
        ("<div style='display:flex'><span>10</span><span>20</span></div>", "10 20"),
        ("<style>i{display:block}</style><i>10</i><i>20</i>", "10\n\n20"),
        (
            "<math><mfrac><mn>1</mn><msup><mn>2</mn><mn>3</mn></msup></mfrac></math>",
            r"$\frac{1}{2^{3}}$",
        ),
        ("<svg><text>1</text><text>2</text></svg>", "1 2"),
        ("5 <font face=Symbol>m</font>g", "5 μg"),
    ]);
}

#[test]
fn a_form_shows_its_values() {
    assert_reads(&[
        ("<input type=checkbox>Yes<input type=radio checked>No", "☐ Yes ☒ No"),
        ("Sum<input value=12><input type=hidden value=9><textarea>late</textarea>", "Sum 12 late"),
        ("<select><option>A<option selected>B</select><select><option>C<option>D</select>", "B C"),
    ]);
}

#[test]
fn hidden_text_is_left_out() {
    let sheet =
        "<style>/* a */ div .x, #y { display: none } @media print { p { display: none } }</style>";
    let hidden = [
        "hidden",
        "class='a x'",
        "id=y",
        "style='visibility:hidden'",
        "style='font-size:0'",
        "style='opacity:0'",
        "style='color:#FFF'",
        "style='color:black;background:#000'",
        "style='position:absolute;left:-9999px'",
        "style='max-height:0;overflow:hidden'",
    ];
    for attribute in hidden {
        let page = format!("{sheet}<div><p>Pay in <span {attribute}><b>90</b></span> 60</div>");
        assert_eq!(text("a.html", page), "Pay in 60", "{attribute}");
    }
}

#[test]
fn text_that_only_looks_hidden_is_kept() {
    assert_reads(&[
        ("<div style='background:navy'><p style='color:white'>a", "a"),
        ("<link rel=stylesheet href=dark.css><p style='color:white'>a", "a"),
        ("<div style='font-size:0'><p style='font-size:16px'>a", "a"),
        ("<style>p{display:none}@media (min-width:48em){p{display:block}}</style><p>a", "a"),
        ("<style>body{display:none}</style>a", "a"),
    ]);
}

#[test]
fn struck_text_is_marked() {
    assert_reads(&[
        ("<s>9<b>0</b></s>60 <del>a </del><ins>b</ins>", "~~90~~60 ~~a~~ b"),
        ("<style>.old{text-decoration:line-through}</style><i class=old>$5</i>$4", "~~$5~~$4"),
    ]);
}

#[test]
fn lists_keep_the_labels_that_a_browser_shows() {
    assert_reads(&[
        ("<ol start=4><li>a<li hidden>x<li>b<li value=9><p>c</ol>", "4. a\n\n5. b\n\n9. c"),
        (
            "<ol type=A><li>a<ol style='list-style:lower-roman' reversed><li>b<li>c",
            "A. a\n  ii. b\n  i. c",
        ),
    ]);
}

#[test]
fn a_value_stays_under_its_heading() {
    let merged = "<table><tr><th>Shop<th>Item<th>Sold<tr><td rowspan=2>North<td>Fig<td>30\
        <tr><td><p>10<p>200<td>40<tr><td colspan=2>Total<td>70<tr><td><ol><li>a<li>b</ol>";
    let rows = ["Shop,Item,Sold", "North,Fig,30", "North,10; 200,40", "Total,,70", "1. a 2. b,,"];
    let nested = "<table><tr><th>a<th>b<tr><td><table><tr><td>1<td>2</table><td>x|y</table>";
    let in_layout = "<table><tr><td><p>Hi<table><tr><td>a<td>b<tr><td>1<td>2</table></table>";
    assert_reads(&[
        (merged, &table(&rows)),
        (nested, "| a | b |\n| --- | --- |\n| 1, 2 | x\\|y |"),
        (in_layout, &format!("Hi\n\n{}", table(&["a,b", "1,2"]))),
    ]);
}

#[test]
fn a_page_is_decoded_as_it_declares() {
    let declaring =
        |name: &str, body: &[u8]| [format!("<meta charset={name}>").as_bytes(), body].concat();
    assert_eq!(text("a.html", declaring("windows-1252", b"Caf\xE9 \x80")), "Café €");
    assert_eq!(text("a.html", declaring("windows-1252", "Café".as_bytes())), "Café");
    let options = ReadOptions { encoding: Some("windows-1252".into()), ..ReadOptions::default() };
    let with_flag = |page: Vec<u8>| chunks(open_with("a.html", page, &options).unwrap());
    assert_eq!(with_flag(declaring("shift_jis", b"\x94\x4C")), ["猫"]);
    assert_eq!(with_flag(b"\xE9".into()), ["é"]);
    assert_mentions(refusal("a.html", b"\n\xE9"), &["line 2", "the option `encoding`"]);
}

#[test]
fn an_element_that_closes_itself_hides_nothing_after_it() {
    for name in ["script", "style", "iframe", "select", "title", "textarea"] {
        let page = format!("<p>before</p><{name} id='a'/><p>after</p>");
        assert_eq!(text("a.xhtml", page), "before\n\nafter", "{name}");
    }
}

#[test]
fn what_cannot_be_read_is_marked_or_refused() {
    let (text, warnings) =
        text_and_warnings("a.html", "See <img alt='a map'><iframe src=b></iframe>");
    assert_eq!(text, "See [picture: a map] [embedded page]");
    assert_mentions(&warnings[0], &["1 embedded page"]);
    let (text, warnings) = text_and_warnings("a.html", "<div>".repeat(20_000) + "deep");
    assert_eq!(text, "deep");
    assert_mentions(&warnings[0], &["nested"]);
    assert_mentions(refusal("a.html", "<img src=scan.png>"), &["only pictures"]);
    let huge = "<table><tr><td>a<td>b".to_owned()
        + &"<td colspan=1000 rowspan=0>c".repeat(1000)
        + &"<tr>".repeat(9);
    assert_mentions(refusal("a.html", huge), &["exceeds the limit"]);
}
