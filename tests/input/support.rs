use std::io::Cursor;

use promptmill::input::{InputError, ReadOptions, Row, Source, open_reader};
use serde_json::Value;

pub fn open(name: &str, bytes: impl AsRef<[u8]>) -> Result<Source, InputError> {
    open_with(name, bytes, &ReadOptions::default())
}

pub fn open_with(
    name: &str,
    bytes: impl AsRef<[u8]>,
    options: &ReadOptions,
) -> Result<Source, InputError> {
    open_reader(name, Box::new(Cursor::new(bytes.as_ref().to_vec())), options)
}

pub fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Row>, InputError> {
    open(name, bytes)?.rows.collect()
}

pub fn rows(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    read(name, bytes).unwrap().into_iter().map(|row| row.json).collect()
}

pub fn refusal(name: &str, bytes: impl AsRef<[u8]>) -> String {
    read(name, bytes).map(|rows| rows.len()).unwrap_err().to_string()
}

pub fn chunks(source: Source) -> Vec<String> {
    let parsed = source.rows.map(|row| serde_json::from_str::<Value>(&row.unwrap().json).unwrap());
    parsed.map(|row| row["text"].as_str().unwrap().to_owned()).collect()
}

pub fn utf16le(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{message:?} does not mention {part:?}");
    }
}
