//! The binary reads each PDF in a child process with limits of its own.

use crate::pdf_builder::{HELLO, pdf};
use crate::support::Rig;

#[test]
fn a_pdf_is_read_and_a_scan_is_refused() {
    let rig = Rig::embedded();
    rig.write("text.pdf", pdf(HELLO, &[]));
    rig.write("scan.pdf", pdf("", &[]));
    assert_eq!(rig.run("run text.pdf --prompt '{{text}}'").exits(0).lines(), ["Hello there."]);
    rig.run("run scan.pdf").exits(2).says("scan.pdf").says("a scan");
}

#[test]
fn a_hostile_pdf_is_an_error_and_no_crash() {
    let rig = Rig::embedded();
    let deeply_nested = pdf(&"[".repeat(500_000), &[]);
    let ten_of_the_next = "/X Do ".repeat(10);
    let forms = [vec![ten_of_the_next.as_str(); 12], vec![HELLO]].concat();
    for hostile in [deeply_nested, pdf("/X Do", &forms)] {
        rig.write("a.pdf", hostile);
        rig.run("run a.pdf").exits(2).says("a.pdf").says("more time or memory");
    }
}
