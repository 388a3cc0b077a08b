//! What the pages name without running it exists.

use std::path::Path;

use crate::ROOT;
use crate::page::Page;
use crate::support::Rig;

#[test]
fn commands_in_the_prose_have_real_names_and_flags() {
    let (rig, pages) = (Rig::embedded(), Page::all());
    let mentions: Vec<_> = pages
        .iter()
        .flat_map(Page::spans)
        .filter_map(|span| span.strip_prefix("promptmill "))
        .collect();
    assert!(mentions.len() > 10);
    for mention in mentions {
        let is_name = |word: &&str| word.starts_with(char::is_lowercase);
        let names: Vec<_> = mention.split_whitespace().take_while(is_name).collect();
        let help = rig.run(&format!("{} --help", names.join(" "))).exits(0).stdout;
        for flag in mention.split_whitespace().filter(|word| word.starts_with("--")) {
            assert!(help.split_whitespace().any(|word| word == flag), "no {flag} in `{mention}`");
        }
    }
}

#[test]
fn files_in_the_prose_exist() {
    for page in Page::all() {
        let words = page.spans().flat_map(str::split_whitespace);
        let folders = ["benches/", "examples/", "infra/", "scripts/", "src/", "tests/"];
        for path in words.filter(|word| folders.iter().any(|folder| word.starts_with(folder))) {
            assert!(Path::new(ROOT).join(path).exists(), "{} names {path}", page.path);
        }
    }
}

#[test]
fn links_lead_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for page in Page::all() {
        for link in page.links().filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let here = Path::new(&page.path);
            let target = if file.is_empty() { here.into() } else { here.with_file_name(file) };
            assert!(Path::new(ROOT).join(&target).exists(), "{} links to {link}", page.path);
            if !heading.is_empty() {
                let target = Page::read(target.to_str().unwrap());
                let is_there = target.headings("#").any(|it| anchor(it) == heading);
                assert!(is_there, "{} links to {link}", page.path);
            }
        }
    }
}

#[test]
fn every_toml_block_loads_as_settings() {
    let (rig, pages) = (Rig::embedded(), Page::all());
    let blocks: Vec<_> =
        pages.iter().flat_map(Page::blocks).filter(|(language, _)| *language == "toml").collect();
    assert!(!blocks.is_empty());
    for (_, settings) in blocks {
        rig.write("promptmill.toml", settings);
        rig.run("jobs").exits(0);
    }
}
