//! The manual's pages, and the code on them.

use std::fs;

use crate::{ROOT, unrun};

const MARKS: [&str; 2] = ["# Needs AWS\n", "# Needs Docker\n"];

/// Output, diagrams and templates.
const NOT_COMMANDS: [&str; 4] = ["", "text", "json", "jinja"];

pub struct Page {
    /// From the project's root.
    pub path: String,
    text: String,
}

pub enum Step<'a> {
    Shell(String),
    Python(&'a str),
}

impl Page {
    pub fn all() -> Vec<Self> {
        let docs = fs::read_dir(format!("{ROOT}/docs")).unwrap();
        let docs = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
        let paths = docs.chain(["README.md", "localstack/README.md"].map(String::from));
        paths.filter(|path| path.ends_with(".md")).map(|path| Self::read(&path)).collect()
    }

    pub fn read(path: &str) -> Self {
        Self::of(path, &fs::read_to_string(format!("{ROOT}/{path}")).unwrap())
    }

    pub fn of(path: &str, text: &str) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    /// Each fenced block's language and text.
    pub fn blocks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
    }

    /// The lines of the `text` blocks, which show what the commands print.
    pub fn output(&self) -> impl Iterator<Item = &str> {
        self.blocks().filter(|(language, _)| *language == "text").flat_map(|(_, text)| text.lines())
    }

    fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2)
    }

    /// The headings that start with `marker`, without it.
    pub fn headings<'a>(&'a self, marker: &'a str) -> impl Iterator<Item = &'a str> {
        self.prose().flat_map(str::lines).filter_map(move |line| line.strip_prefix(marker))
    }

    /// The part under a second-level heading, as a page of its own.
    pub fn section(&self, heading: &str) -> Self {
        let (_, rest) = self.text.split_once(&format!("\n## {heading}\n")).unwrap();
        Self::of(&self.path, rest.split("\n## ").next().unwrap())
    }

    /// Where the links lead.
    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.prose()
            .flat_map(|prose| prose.split("](").skip(1))
            .filter_map(|it| it.split(')').next())
    }

    /// What stands in backticks outside the blocks.
    pub fn spans(&self) -> impl Iterator<Item = &str> {
        self.prose().flat_map(|prose| prose.split('`').skip(1).step_by(2))
    }

    /// What a reader would run, but for the marked blocks and the list of what no test can run.
    pub fn steps(&self) -> Vec<Step<'_>> {
        let mut steps = Vec::new();
        for (language, text) in self.blocks() {
            match language {
                _ if MARKS.iter().any(|mark| text.starts_with(mark)) => {}
                "sh" => steps.extend(
                    commands(text).filter(|command| !unrun::lists(command)).map(Step::Shell),
                ),
                "python" => steps.push(Step::Python(text)),
                "toml" => {}
                _ => assert!(
                    NOT_COMMANDS.contains(&language) && !text.lines().any(looks_like_command),
                    "{}: nothing would run this block; fence it as `sh`:\n{text}",
                    self.path
                ),
            }
        }
        steps
    }
}

/// Without their comments, and with continued lines joined.
pub fn commands(block: &str) -> impl Iterator<Item = String> {
    let joined = block.replace("|\n", "|").replace("\\\n", "");
    let bare = |line: &str| line.split("  #").next().unwrap().trim().to_owned();
    let lines: Vec<_> = joined.lines().map(bare).collect();
    lines.into_iter().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn looks_like_command(line: &str) -> bool {
    let starts = ["$ ", "promptmill ", "cargo ", "curl ", "scripts/", "benches/"];
    starts.iter().any(|start| line.starts_with(start))
}
