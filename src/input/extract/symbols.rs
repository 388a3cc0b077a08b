//! Characters of the fonts that show a symbol where others show a letter.
//!
//! A document stores `m` in the Symbol font, or its private-use twin U+F06D, and shows μ.

/// What stands for a symbol that is not known.
pub const UNKNOWN: char = char::REPLACEMENT_CHARACTER;

const PRIVATE_USE_OFFSET: u32 = 0xF000;

/// Runs of characters, each with the code of its first.
type Table = &'static [(u32, &'static str)];

const SYMBOL: Table = &[
    (0x20, " !∀#∃%&∋()∗+,−./0123456789:;<=>?"),
    (0x40, "≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"),
    (0x60, "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"),
    (0xA0, "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵"),
    (0xC0, "ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓"),
    (0xE0, "◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪"),
    (0xF1, "⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"),
];

/// Only the symbols that carry meaning in a text: ticks, boxes, bullets, numbers and arrows.
const WINGDINGS: Table = &[
    (0x20, " ✏✂✁"),
    (0x28, "☎✆✉✉"),
    (0x43, "👍👎☜☞☝☟"),
    (0x4A, "☺😐☹"),
    (0x6C, "●○■□☐☐☐⬧⧫◆❖⬥☒"),
    (0x80, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿"),
    (0x9E, "·•▪○○○◉◎○▪☐"),
    (0xAB, "★"),
    (0xD7, "⮘➢"),
    (0xDF, "←→↑↓↖↗↙↘←→↑↓↖↗↙↘⇦⇨⇧⇩⬄⇳"),
    (0xFB, "✗✓☒☑"),
];

const WINGDINGS_2: Table =
    &[(0x20, " "), (0x4F, "✗✓☒☑☒☒"), (0x69, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿"), (0x97, "•●○"), (0xA2, "■☐")];

const WEBDINGS: Table = &[(0x20, " "), (0x61, "✓"), (0x63, "☐"), (0x67, "■"), (0x72, "✗")];

#[derive(Clone, Copy)]
pub struct SymbolFont(Table);

impl SymbolFont {
    /// Takes a font's name as Word or a PDF gives it, such as `Wingdings 2` or `ABCDEF+SymbolMT`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.rsplit('+').next()?.to_ascii_lowercase().replace([' ', '-'], "");
        Some(Self(match name.trim_end_matches("regular").trim_end_matches("mt") {
            "symbol" => SYMBOL,
            "wingdings" => WINGDINGS,
            "wingdings2" => WINGDINGS_2,
            "wingdings3" => &[(0x20, " ")],
            "webdings" => WEBDINGS,
            _ => return None,
        }))
    }

    /// What this font shows for `stored`. A character that is no code of the font shows as itself.
    pub fn shown(self, stored: char) -> char {
        let code = u32::from(stored) - if is_private_code(stored) { PRIVATE_USE_OFFSET } else { 0 };
        if !(0x20..=0xFF).contains(&code) {
            return stored;
        }
        let in_run =
            |&(first, run): &(u32, &str)| run.chars().nth(code.checked_sub(first)? as usize);
        self.0.iter().find_map(in_run).unwrap_or(UNKNOWN)
    }
}

/// What a character shows in an ordinary font. Private-use codes are then unknown, except for two
/// bullets that are often pasted from Word.
pub fn in_other_font(stored: char) -> char {
    match stored {
        '\u{F0B7}' => '•',
        '\u{F0A7}' => '▪',
        _ if is_private_code(stored) => UNKNOWN,
        _ => stored,
    }
}

/// Whether `c` is in the private-use range in which Windows keeps the codes of symbol fonts.
pub fn is_private_code(c: char) -> bool {
    ('\u{F020}'..='\u{F0FF}').contains(&c)
}
